.PHONY: bench-core bench-probe

bench-files: bench-probe

bench-probe: native
	$(CARGO_BUILD) --features tracetap-bench-probe/fire

# Criterion keeps its last results, and says how each has changed.
bench-core: build
	cargo bench --locked -p tracetap-bench-probe --features criterion
