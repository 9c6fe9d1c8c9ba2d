#!/bin/sh
# Fuzzes the D compiler and runtime for some seconds, starting from the scripts of the test cases.
# It needs cargo-fuzz. Keep what it finds in lang/tests/fuzzed/, as a .d file.
set -eu
cd "$(dirname "$0")"
mkdir -p corpus/script
awk '/^=== /{ close(seed); seed = "corpus/script/case" ++n; next } /^--- /{ seed = "" } seed { print > seed }' \
    ../lang/tests/cases/*.txt
awk '!/^ *\^/{ seed = "corpus/script/refusal" NR; print > seed; close(seed) }' ../lang/tests/cases/refusals.txt
RUSTC_BOOTSTRAP=1 exec cargo fuzz run --fuzz-dir . --sanitizer none --debug-assertions script -- \
    -max_total_time="${1:-180}" -dict=words.dict -max_len=1024 -timeout=5
