#!/usr/bin/env bash
# Records the LTTng-UST events of one command: record.sh FOLDER COMMAND...
#
# The session daemon is its own, in namespaces of its own. So it needs no privileges, meets no other
# daemon, and ends with the command. EVENTS names the events; by default, tracetap's.
set -euo pipefail

if [ $$ != 1 ]; then
  exec unshare --map-root-user --mount --net --pid --fork --kill-child --mount-proc "$0" "$@"
fi
mount -t tmpfs none /var/run
mount -t tmpfs none /dev/shm
export LTTNG_HOME=/var/run

lttng-sessiond --daemonize --no-kernel --group root
lttng --quiet create --output "$1"
lttng --quiet enable-channel --userspace --subbuf-size 4M --num-subbuf 4 events
lttng --quiet enable-event --userspace --channel events "${EVENTS:-tracetap:event}"
lttng --quiet start
status=0
"${@:2}" || status=$?
lttng destroy >&2
exit $status
