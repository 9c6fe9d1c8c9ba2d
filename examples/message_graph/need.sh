# shellcheck shell=bash
# The tests have Graphviz read the graph.
if [ "$1" = test ]; then
  install_missing graphviz
fi
