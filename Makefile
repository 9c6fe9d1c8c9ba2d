# `make demo` and `make test` set up what they need. `make build` needs cargo, cc and erlc.

SHELL := bash
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tracetap
PROFILE := release
RELEASE := $(or $(CARGO_TARGET_DIR),target)$(addprefix /,$(CARGO_BUILD_TARGET))/$(PROFILE)
LIB := $(RELEASE)/lib
APP := $(LIB)/tracetap
STOCK := erlang calls counter file forwarder print process redact sampler script tail
BEAMS := $(patsubst hosts/erlang/src/%.erl,$(APP)/ebin/%.beam,$(wildcard hosts/erlang/src/*.erl))
FIXTURES := $(RELEASE)/fixtures
TEST_BEAMS := $(patsubst tests/erlang/%.erl,$(FIXTURES)/%.beam,$(wildcard tests/erlang/*.erl))
TEST_NIFS := $(patsubst tests/erlang/%.c,$(FIXTURES)/%.so,$(wildcard tests/erlang/*.c))
ERL_INCLUDE = -I "$$(erl -noshell -eval 'io:put_chars(code:root_dir()), halt().')/usr/include"
TEST_PLUGINS := $(patsubst tests/plugins/%.c,$(FIXTURES)/%.so,$(wildcard tests/plugins/*.c))
BENCH := $(RELEASE)/bench
BENCH_BEAMS := $(patsubst benches/erlang/%.erl,$(BENCH)/%.beam,$(wildcard benches/erlang/*.erl))
CFLAGS := -O2 -Wall -Wextra -Werror -fPIC -I abi/include
STRICT := yes
# The parts are built beside the command. Any other release build puts them inside it, for `cargo install`.
export TRACETAP_BUNDLE := 0
NEED := scripts/need

CARGO_BUILD := cargo build --release --locked --workspace --exclude tracetap-benches --exclude tracetap-tests

.PHONY: build native erlang-host demo show-demo fixtures test test-real soak lint bench-files bench clean

build: erlang-host $(RELEASE)/big_binaries.so

erlang-host: native $(APP)/include/tracetap.hrl $(BEAMS) $(APP)/ebin/tracetap.app

# A running VM may have the old library mapped, so it is replaced and not overwritten.
native:
	@$(NEED) build
	$(CARGO_BUILD)
	@mkdir -p $(APP)/priv $(APP)/ebin $(FIXTURES) $(BENCH)
	@cp -u --remove-destination $(STOCK:%=$(RELEASE)/libtracetap_%.so) $(APP)/priv

$(APP)/ebin/%.beam: hosts/erlang/src/%.erl $(wildcard hosts/erlang/*/*.hrl) | native
	erlc $(if $(STRICT),-Werror) +debug_info +warn_missing_spec -I hosts/erlang/include -o $(@D) $<

$(APP)/include/%.hrl: hosts/erlang/include/%.hrl
	install -Dm 644 $< $@

$(APP)/ebin/tracetap.app: hosts/erlang/src/tracetap.app.src $(BEAMS)
	sed "s/{modules, \[\]}/{modules, [$$(basename -s .beam $(BEAMS) | paste -sd,)]}/" $< >$@

$(RELEASE)/big_binaries.so: examples/big_binaries/big_binaries.c abi/include/tracetap_backend.h | native
	$(CC) $(CFLAGS) -shared -o $@ $<

# Only what it shows, since it is the first thing that anyone builds.
demo:
	@scripts/need demo
	@$(MAKE) --no-print-directory -j $$(nproc) show-demo PROFILE=demo

show-demo: STOCK := erlang counter file sampler
show-demo: CARGO_BUILD = cargo build --profile $(PROFILE) --locked -p tracetap $(addprefix -p tracetap-,$(STOCK))
show-demo: native $(APP)/ebin/tracetap.app $(RELEASE)/big_binaries.so
	scripts/demo $(RELEASE)

fixtures: build $(TEST_BEAMS) $(TEST_NIFS) $(TEST_PLUGINS)
	cargo build --locked --workspace --examples
	@cp -u $(RELEASE)/../debug/examples/lib{probing,instrumented}.so $(FIXTURES)

$(FIXTURES)/%.beam: tests/erlang/%.erl | native
	erlc -Werror -I hosts/erlang/include -o $(@D) $<

$(FIXTURES)/%.so: tests/erlang/%.c | native
	$(CC) $(CFLAGS) -shared -o $@ $< $(ERL_INCLUDE)

$(FIXTURES)/%.so: tests/plugins/%.c abi/include/tracetap_backend.h | native
	$(CC) $(CFLAGS) -shared -o $@ $<

# Downloads and many of the tests mostly wait, so the compiler and the linters run meanwhile.
test: export CARGO_INCREMENTAL ?= 0
test:
	@scripts/need build
	$(CARGO_BUILD) & scripts/need test; needs=$$?; wait $$! && exit $$needs
	$(MAKE) -j $$(nproc) fixtures bench-files
	cargo test --locked --workspace --no-run
	nice $(MAKE) lint & scripts/run-tests; tests=$$?; wait $$! && exit $$tests

# ONLY=WORD runs the tests that have that word in their names.
test-real: fixtures
	@scripts/need real
	cargo test --locked --workspace --test real --test python -- --ignored --nocapture --test-threads 1 $(ONLY)

soak: fixtures
	@scripts/need test
	SOAK=$(or $(SOAK),10m) cargo test --locked --workspace --test soak -- --nocapture

lint:
	scripts/lint $(APP) '$(CACHE)'

$(BENCH)/%.beam: benches/erlang/%.erl | native
	erlc -Werror -I hosts/erlang/include -o $(@D) $<

$(BENCH)/floor.so: benches/erlang/floor.c | native
	$(CC) $(CFLAGS) -shared -o $@ $< $(ERL_INCLUDE)

$(BENCH)/latency.d: libs/scripts/ready/latency.d | native
	cp $< $@

bench-files: $(BENCH_BEAMS) $(BENCH)/floor.so $(BENCH)/latency.d

bench: build bench-files
	@scripts/need bench
	cargo build --release --locked --workspace --features tracetap-bench-probe/peer
	$(RELEASE)/tracetap-benches $(ONLY)

clean:
	cargo clean

include $(wildcard */build.mk */*/build.mk)
