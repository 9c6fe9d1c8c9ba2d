# shellcheck shell=bash
# Valgrind counts the event path's instructions and its stores. scripts/need sources this, with the phase in $1.

case $1 in
  test | bench) install_missing valgrind ;;
esac
