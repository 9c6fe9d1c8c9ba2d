#!/usr/bin/env bash
# Runs tracetap, a Python or an erl on the glibc that is in $OLD_GLIBC. Usage: old-glibc.sh PROGRAM ARGUMENT...
set -euo pipefail

libraries=$OLD_GLIBC/x86_64-conda-linux-gnu/sysroot/lib64
program=$(realpath "$1") loader=$libraries/ld-2.28.so
shift
case $program in
  */erl)
    mapfile -t arguments < <("$program" -emu_args_exit "$@")
    export ROOTDIR=${program%/bin/erl}
    BINDIR=$(echo "$ROOTDIR"/erts-*/bin)
    export BINDIR
    program=$BINDIR/beam.smp
    set -- "${arguments[@]}"
    ;;
  # The loader is then the program's own file, by which tracetap finds its parts.
  */tracetap) cp -n "$loader" "${program%/*}" && loader=${program%/*}/${loader##*/} ;;
esac
exec "$loader" --inhibit-cache --library-path "$libraries:$OLD_GLIBC/lib" "$program" "$@"
