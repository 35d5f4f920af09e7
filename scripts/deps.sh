#!/usr/bin/env bash
# The folder of dependencies for a machine with no package index.
#
#   scripts/deps.sh gather FOLDER BUILD_DIRECTORY   on a machine that has one
#   scripts/deps.sh unpack FOLDER PYTHON TARGET     on the other
set -euo pipefail
folder=$2

case $1 in
  gather)
    cmake --install "$3" --component deps --prefix "$folder" >/dev/null
    # pip looks only at what this Python needs, so the last two, for Python 3.10, are named.
    python -m pip download -qq --dest "$folder/wheels" --only-binary :all: \
      -r requirements/cuda-tools.txt scikit-build-core exceptiongroup
    python -m pip download -qq --dest "$folder/wheels" --only-binary :all: --no-deps \
      --implementation py --abi none --platform any tomli
    echo "Gathered $(du -sh "$folder" | cut -f 1) in $folder"
    ;;
  unpack)
    if [[ ! -d $folder/wheels ]]; then
      echo "$folder holds no dependencies; run 'make deps' on a machine with a package index" >&2
      exit 1
    fi
    "$3" -m pip install -qq --no-index --find-links "$folder/wheels" --no-compile --upgrade \
      --target "$4" -r requirements/cuda-tools.txt
    ;;
esac
