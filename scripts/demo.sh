#!/usr/bin/env bash
# Trains the C++ example twice, the second time with a slow loader, and reports on each run.
set -euo pipefail

bin=build/demo/bin
runs=build/demo/runs

show() {
  echo "\$ $*"
  "$@"
  echo
}

rm -rf "$runs"
printf '\n== A byte-level language model learns from the docs: watch bits per byte (bpb) fall\n\n'
show $bin/byte_lm --dir $runs/baseline
show $bin/stepwatch report $runs/baseline

printf '== The same model with a slow data loader\n\n'
show $bin/byte_lm --dir $runs/slow-loader --steps 500 --slow-loader 5
show $bin/stepwatch report $runs/slow-loader --html "$PWD/$runs/report.html"
