# shellcheck shell=bash
# Valgrind counts the event path's instructions and its stores, and GNU time gives a report's peak of memory.
# scripts/need sources this, with the phase in $1.

case $1 in
  test) install_missing valgrind ;;
  bench) install_missing valgrind time && unpack_debian rabbitmq rabbitmq-server ;;
esac
