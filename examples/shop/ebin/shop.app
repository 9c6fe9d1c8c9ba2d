{application, shop, [
    {description, "A shop with three faults, for tracetap's tutorial"},
    {vsn, "1.0.0"},
    {modules, [shop_app, shop_customers, shop_display, shop_ledger, shop_orders, shop_prices, shop_stock, shop_sup]},
    {registered, [shop_customers, shop_display, shop_ledger, shop_prices, shop_stock, shop_sup]},
    {applications, [kernel, stdlib]},
    {mod, {shop_app, []}}
]}.
