#!/usr/bin/env bash
# Prints a clang++ of version 16 or later. Earlier ones cannot compile libstdc++'s ranges.
for compiler in clang++ clang++-{30..16}; do
  version=$("$compiler" -dumpversion 2>/dev/null) && ((${version%%.*} >= 16)) && echo "$compiler" && exit
done
echo "Fuzzing needs clang 16 or later: sudo apt-get install clang-19 libclang-rt-19-dev" >&2
exit 1
