#!/usr/bin/env bash
# Runs a command where Debian's erl, python3 and perl are those for Arm, under qemu-user. Nothing outside it changes.
# Usage: arm.sh UNPACKED_PACKAGES COMMAND...
set -euo pipefail
[ -n "${QEMU_LD_PREFIX-}" ] || QEMU_LD_PREFIX=$1 exec unshare --map-root-user --mount "$0" "$@"
arm=$1
shift

# The kernel hands qemu each program whose ELF header names that processor.
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s ":arm:M:18:\\xb7\\x00::$(command -v qemu-aarch64):" >/proc/sys/fs/binfmt_misc/register

# Perl's shim is compiled by this machine's cross compiler, which must see that perl's headers.
mount -t overlay -o "lowerdir=/usr/lib:$arm/usr/lib" none /usr/lib
mount -t overlay -o "lowerdir=$arm/usr/lib/erlang:/usr/lib/erlang" none /usr/lib/erlang
for program in perl python3; do mount --bind "$(realpath "$arm/usr/bin/$program")" "$(realpath "/usr/bin/$program")"; done
# qemu does not see the JIT change its code through a second mapping. For perf, the JIT has only one.
export ERL_FLAGS="+JPperf map"
PATH=${PATH%%:*}:/usr/bin:/bin exec "$@"
