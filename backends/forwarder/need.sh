# shellcheck shell=bash
# What the forwarder's tests and benchmark need. scripts/need sources this, with the phase in $1.

case $1 in
  test | bench) unpack_debian nats nats-server ;;
esac
