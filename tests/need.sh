# shellcheck shell=bash
# What the tests compare with. scripts/need sources this, with the phase in $1.

if [ "$1" = test ]; then
  install_missing gdb zsh
  # OTLP's official message definitions, for the tests' collector.
  install_pypi python-3.11 opentelemetry.proto opentelemetry-proto
  # It ships recon and redbug, which the manual quotes.
  install_conda rabbitmq-4 rabbitmqctl rabbitmq-server=4.2 --no-deps
fi
