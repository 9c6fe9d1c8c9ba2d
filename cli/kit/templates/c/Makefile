TRACETAP ?= tracetap
CFLAGS ?= -O2 -g -Wall -Wextra -Werror

my_backend.so: my_backend.c tracetap_backend.h
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $< $(LDLIBS)

# Gives it the events of test.events, and compares what the user would see with test.expected.
test: my_backend.so
	$(TRACETAP) backend feed './my_backend.so above=100' test.events >test.actual
	diff -u test.expected test.actual
	@echo 'The test has passed.'

clean:
	rm -f my_backend.so test.actual

.PHONY: test clean
