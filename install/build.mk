# The ways to install tracetap. See docs/install.md.

.PHONY: parts test-install

# Only the hosts and the stock backends, in LIB. It runs on users' machines, so it installs nothing, leaves
# out what there is no compiler for, and lets a newer compiler warn.
parts: NEED := true
parts: STRICT :=
parts: CARGO_BUILD = cargo build --release --locked $(addprefix -p tracetap-,$(STOCK) python perl)
parts: python perl-files
	if ERL_CRASH_DUMP_SECONDS=0 erl -noshell -eval '$(HAS_OTP)' &>/dev/null; then $(MAKE) -o native STRICT= erlang-host; fi

HAS_OTP := true = list_to_integer(erlang:system_info(otp_release)) >= 25, \
  true = filelib:is_file(code:lib_dir(kernel) ++ "/include/file.hrl"), halt().

# What needs a cold build: the tests called `cold_*`, one at a time, since they share target/install.
test-install: fixtures
	@scripts/need test
	@scripts/need dist
	cargo test --locked --workspace --test '*' -- --ignored --test-threads 1 cold_
