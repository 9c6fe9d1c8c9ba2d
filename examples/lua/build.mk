# The Lua host. It is an example, so only the tests need it built.

fixtures: $(FIXTURES)/traced.so

$(FIXTURES)/traced.so: examples/lua/traced.c hosts/c/include/tracetap.h | c-host
	$(CC) $(CFLAGS) -shared -Wl,-z,now -o $@ $< $$(pkg-config --cflags lua5.4) $(C_LINK)
