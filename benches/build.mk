.PHONY: bench-core

# Criterion keeps its last results, and says how each has changed.
bench-core: build
	cargo bench --locked -p tracetap-bench-probe --features bench
