#!/bin/sh
# Fuzzes each parser for so many seconds, starting from the tests' samples: run.sh SECONDS [PARSER...]
# It needs cargo-fuzz, and `make fixtures`. Make a test of what it finds.
set -eu
cd "$(dirname "$0")"
seconds=$1 cases=../../libs/d/tests/cases
shift
[ $# -gt 0 ] || set -- trace control pipeline pattern term script
(corpus=$PWD/corpus && cd .. && CORPUS=$corpus cargo test -q --locked --test fuzzed mangled_input)
mkdir -p corpus/script
awk '/^=== /{ close(seed); seed = "corpus/script/case" ++n; next } /^--- /{ seed = "" } seed { print > seed }' "$cases"/*.txt
awk '!/^ *\^/{ seed = "corpus/script/refusal" NR; print > seed; close(seed) }' "$cases/refusals.txt"
export RUSTC_BOOTSTRAP=1 TRACETAP_BACKEND_PATH="${CARGO_TARGET_DIR:-../../target}/release"
for parser; do
  PARSER=$parser cargo fuzz run --fuzz-dir . --sanitizer none --debug-assertions parser "corpus/$parser" -- \
    -max_total_time="$seconds" -dict=words.dict -max_len=4096 -timeout=5 -rss_limit_mb=512
done
