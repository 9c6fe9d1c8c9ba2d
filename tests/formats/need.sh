# shellcheck shell=bash
# The programs that open a trace, and what `tracetap report` writes. scripts/need sources this, with the phase in $1.

if [ "$1" = test ]; then
  install_missing valgrind
  install_pypi python-3.11 msgpack,lz4 msgpack lz4
  # This Go comes with its pprof built. The newest compile it at first use.
  install_conda go go go-nocgo=1.19
fi
