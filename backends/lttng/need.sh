# What the tests and the benchmark of lttng need. scripts/need sources this.
# shellcheck shell=bash

case $1 in
  test | bench)
    install_missing liblttng-ust-dev babeltrace2 liblttng-ctl0 libkmod2 libpopt0 liburcu8 libxml2
    command -v lttng-sessiond >/dev/null || unpack_debian lttng lttng-tools
    ;;
esac
