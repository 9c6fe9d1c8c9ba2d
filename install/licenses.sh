#!/usr/bin/env bash
# Prints the licence of each crate that is linked into what is installed. Usage: licenses.sh CARGO_TREE_OPTION...
set -euo pipefail

cat <<'END'
tracetap's command and libraries contain Rust's standard library (MIT OR Apache-2.0) and the crates below,
unchanged. The source of each is published as a crate of that name and version, under the licence that is named.
A few come without its text, which is then the standard one that the others here have.
END
linked=$(cargo tree --locked --edges normal,no-proc-macro --prefix none "$@" | cut -d ' ' -f 1,2)
cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)" |
  jq -r --arg linked "$linked" '.packages[] | select(.source and ("\(.name) v\(.version)" | IN($linked | split("\n")[])))
    | .manifest_path, "\(.name) \(.version): \(.license)\nAuthors: \(.authors | join(", "))\nSource: \(.repository)"' |
  while read -r manifest && read -r title && read -r authors && read -r source; do
    printf '\n======== %s\n%s\n%s\n' "$title" "$authors" "$source" | grep -vx 'Authors:'
    find "${manifest%/*}" -type f -regextype egrep -iregex '.*/(licen[cs]e|copying|notice)[^/]*' ! -name '*.rs' -print0 |
      sort -z | xargs -0 -r tail -n +1 --quiet
  done
