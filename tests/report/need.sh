# shellcheck shell=bash
# What queries the JSON of `tracetap report`. scripts/need sources this, with the phase in $1.

if [ "$1" = test ]; then
  install_pypi python-3.11 duckdb duckdb
fi
