#!/usr/bin/env bash
# Prints the oldest glibc that can load every ELF file in these places. Usage: glibc.sh FILE_OR_FOLDER...
set -euo pipefail

needed=$(find "$@" -type f | while read -r file; do
  cmp -s -n 4 "$file" <(printf '\177ELF') || continue
  nm --dynamic --undefined-only --with-symbol-versions "$file" || exit
done)

# The linker lets a library ask for a function that the C library lacks. Only a VM's and LTTng's have no version.
if grep ' U ' <<<"$needed" | grep -vE '@| (enif_|_?Py|lttng_)' >&2; then
  echo "The C library that was linked does not have those." >&2
  exit 1
fi
sed -n 's/.*@GLIBC_\([0-9]\)/\1/p' <<<"$needed" | sort -V | tail -n 1
