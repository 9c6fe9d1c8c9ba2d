# What the Lua host needs. scripts/need sources this.
# shellcheck shell=bash

case $1 in
  test) install_missing lua5.4 liblua5.4-dev ;;
esac
