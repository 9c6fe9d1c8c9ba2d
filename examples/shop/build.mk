# The tutorial's application. Its reader compiles it; here it is only linted.

.PHONY: shop-lint

lint: shop-lint

shop-lint:
	@mkdir -p $(RELEASE)/shop
	erlc -Werror +debug_info +warn_missing_spec -o $(RELEASE)/shop examples/shop/src/*.erl
