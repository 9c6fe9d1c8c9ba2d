# The Rust template is linted as its user has it: in a project of its own, with rustfmt's defaults.

.PHONY: template-lint

lint: template-lint

template-lint:
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && cd "$$folder" && \
	  '$(abspath $(RELEASE))/tracetap' backend new linted 2>/dev/null && cd linted && unset CARGO_TARGET_DIR && \
	  cargo fmt --check && cargo clippy --quiet --all-targets -- -D warnings
