# What the tests of libtracetap need. scripts/need sources this.
# shellcheck shell=bash

case $1 in
  test) install_missing g++ pkg-config ;;
esac
