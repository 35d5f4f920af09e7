#!/usr/bin/env bash
# Fuzzes one target. Its corpus grows from run to run, and an input that fails is kept.
#
#   scripts/fuzz.sh NAME SECONDS
set -euo pipefail

name=$1
corpus=build/fuzz/corpus/$name
log=build/fuzz/$name.log
mkdir -p "$corpus"

# New inputs go to the first directory; the fixtures are only read.
seeds=()
[[ -d tests/fixtures ]] && seeds=(tests/fixtures)

if "build/fuzz/bin/fuzz_$name" -max_total_time="$2" -max_len=4096 -timeout=20 \
  -malloc_limit_mb=256 -artifact_prefix="build/fuzz/$name-" "$corpus" "${seeds[@]}" >"$log" 2>&1; then
  echo "$name: $(tail -n 1 "$log")"
else
  grep -v '^#[0-9]' "$log" | tail -n 60
  echo "$name: failed; the whole output is in $log"
  exit 1
fi
