# The bridges are stock backends.

STOCK += lttng usdt
