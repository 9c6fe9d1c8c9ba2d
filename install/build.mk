# The ways to install tracetap. See docs/install.md.

DIST := $(dir $(RELEASE))packages
DIST_BUILD := $(dir $(RELEASE))dist
GLIBC := 2.28
ARM := aarch64-unknown-linux-gnu
PARTS = $(addprefix -p tracetap-,$(STOCK) python perl)
HAS_OTP := true = list_to_integer(erlang:system_info(otp_release)) >= 25, \
  true = filelib:is_file(code:lib_dir(kernel) ++ "/include/file.hrl"), halt().

.PHONY: parts dist dist-build test-install install-lint

# Only the hosts and the stock backends, in LIB. It runs on users' machines, so it installs nothing, leaves
# out what there is no working compiler for, and lets a newer compiler warn.
parts: NEED := true
parts: CARGO_BUILD = cargo build --release --locked $(PARTS)
parts: export ERL_CRASH_DUMP_SECONDS := 0
parts: python perl-files
	if erl -noshell -eval '$(HAS_OTP)' &>/dev/null; then \
	  $(MAKE) -o native STRICT= HAS_ELIXIR=$$(elixir -e :ok &>/dev/null && echo yes) erlang-host; \
	fi

dist: dist-build
	install/pack.sh $(DIST_BUILD)/release x86_64 amd64 $(DIST_BUILD)/release/tracetap $(DIST)
	install/pack.sh $(DIST_BUILD)/$(ARM)/release aarch64 arm64 $(DIST_BUILD)/release/tracetap $(DIST)/arm64

# Builds into this folder, with these variables.
define dist_build
	rm -rf $(1)/lib
	PATH='$(CURDIR)/install/toolchain':$$PATH OLD_GLIBC='$(CACHE)/glibc-$(GLIBC)' \
	  $(MAKE) CARGO_TARGET_DIR=$(DIST_BUILD) $(2) erlang-host python perl-files c-host $(1)/THIRD-PARTY-LICENSES
	needed=$$(install/glibc.sh $(1)/{tracetap,lib,build/tracetap-lttng-*/out}) && \
	  printf '%s\n' $$needed $(GLIBC) | sort -CV || { echo "It needs glibc $$needed; remove $(DIST_BUILD), and try again."; exit 1; }
endef

# Builds of their own, since cargo cannot tell that the linker is another. The modules may be another OTP's.
# The first gets the second's libraries, to send to Arm nodes.
dist-build:
	@scripts/need dist
	$(call dist_build,$(DIST_BUILD)/release,CC=cc)
	$(call dist_build,$(DIST_BUILD)/$(ARM)/release,CC=aarch64-cc CARGO_BUILD_TARGET=$(ARM) CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-cc)
	cp -r $(DIST_BUILD)/$(ARM)/release/lib/tracetap/priv $(DIST_BUILD)/release/lib/aarch64

fixtures: $(RELEASE)/THIRD-PARTY-LICENSES

$(RELEASE)/THIRD-PARTY-LICENSES: install/licenses.sh Cargo.lock | native
	$< $(PARTS) -p tracetap -p tracetap-c >$@.new && mv $@.new $@

lint: install-lint

install-lint:
	shellcheck install/toolchain/* install/debian/prerm

# What needs a cold build: the tests called `cold_*`, one at a time, since they share target/install,
# where the builds of `make dist` and `make parts` are one.
test-install: fixtures
	@scripts/need test
	@scripts/need dist
	@scripts/need arm
	mkdir -p $(dir $(RELEASE))install/dist && ln -sfn dist $(dir $(RELEASE))install/parts
	cargo test --locked --workspace --test packages -- --ignored --test-threads 1 cold_
