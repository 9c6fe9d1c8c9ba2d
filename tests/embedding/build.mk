# The programs that embed tracetap.

EMBEDDING := $(CFLAGS) -std=c11 -pedantic -pthread

EMBEDDERS := $(addprefix $(FIXTURES)/,barrier churn cramped itself sandboxed shop values)

fixtures: $(EMBEDDERS) $(FIXTURES)/plugin_with_probe.so

$(EMBEDDERS): $(FIXTURES)/%: tests/embedding/%.c hosts/c/include/tracetap.h | c-host
	$(CC) $(EMBEDDING) -o $@ $< $(C_LINK)

$(FIXTURES)/plugin_with_probe.so: tests/embedding/plugin.c hosts/c/include/tracetap.h | c-host
	$(CC) $(EMBEDDING) -shared -o $@ $< $(C_LINK)
