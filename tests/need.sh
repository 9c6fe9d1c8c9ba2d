# shellcheck shell=bash
# OTLP's official message definitions, for the tests' collector. scripts/need sources this, with the phase in $1.

[ "$1" != test ] || install_pypi python-3.11 opentelemetry.proto opentelemetry-proto
