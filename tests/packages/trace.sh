#!/usr/bin/env bash
# Traces each of these languages with the tracetap on the path, by stock backends, and prints what
# was counted. Usage: trace.sh LANGUAGE...
set -euo pipefail

count() {
  tracetap --json -c "$1" -t "$2 | sampler every=1 | file path=calls.tap overwrite=true" -t "$2 | counter" |
    jq 'select(.type == "count").count'
  tracetap report calls.tap -q -n "$2 { @ = count(); }" | tr -d ' \n'
  echo
}

for language; do
  case $language in
    erlang) count 'erl -noshell -eval "[calendar:is_leap_year(Y) || Y <- [1, 2, 3]], halt()."' erlang:calendar:is_leap_year:function-entry ;;
    python) count 'python3 -c "import json; [json.dumps(n) for n in range(4)]"' python:json:dumps:function-entry ;;
    perl) count 'perl -e "sub f {} f() for 1..5"' perl:main:f:sub-entry ;;
  esac
done | paste -sd ' '
