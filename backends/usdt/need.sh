# What the tests and the benchmark of usdt need. scripts/need sources this.
# shellcheck shell=bash

case $1 in
  test | bench) install_missing bpftrace systemtap-sdt-dev ;;
esac
