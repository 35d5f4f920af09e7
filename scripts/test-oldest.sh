#!/usr/bin/env bash
# On each supported Python, builds a wheel, has auditwheel check and tag it, installs it, and runs the
# tests that need no framework. Then, on the oldest Python, it runs those of the oldest JAX, W&B and,
# unless told "no", torch.
# Last come the oldest trainers. Run it through make, which sets VENV and the number of jobs.
#
#   scripts/test-oldest.sh yes|no OLDEST_PYTHON_VERSION OTHER_VERSION...
set -euo pipefail
with_torch=$1
jobs=$CMAKE_BUILD_PARALLEL_LEVEL
versions=("${@:2}")
unset PYTHONPATH
failed=()

# From the path or pyenv, else from conda-forge.
find_python() {
  local candidate installed
  installed=$(realpath "$VENV-conda-$1")
  for candidate in "$(command -v "python$1")" \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python "$installed/bin/python"; do
    "$candidate" -c 'import ensurepip' 2>/dev/null && echo "$candidate" && return
  done
  if ! command -v micromamba >/dev/null; then
    echo "Python $1 is not on the path or in pyenv. Install it, or micromamba to have it fetched." >&2
    return 1
  fi
  micromamba create --quiet --yes --prefix "$installed" -c conda-forge "python=$1" >&2
  echo "$installed/bin/python"
}

# install ENVIRONMENT VERSION REQUIREMENTS
install() {
  if [[ ! -x $1/bin/pip ]]; then
    local python
    python=$(find_python "$2")
    "$python" -m venv "$1"
  fi
  local pip=("$1/bin/pip" --disable-pip-version-check -qq) wheels=build/wheels-$2
  "${pip[@]}" install --no-compile -r "$3"
  # As deep as build/release, so that ccache has that build's objects to offer.
  if [[ ! -d $wheels ]]; then
    "${pip[@]}" wheel --config-settings="build-dir=build/python-$2" -w "$wheels/built" .
    auditwheel repair -w "$wheels" "$wheels"/built/*.whl
  fi
  "${pip[@]}" install --force-reinstall "$wheels"/stepwatch-*.whl
}

# check NAME ENVIRONMENT PYTEST_ARGUMENT...
check() {
  echo "== $1"
  # Against the installed package, not the checkout's.
  "$2/bin/python" -m pytest -q --numprocesses "$jobs" -o pythonpath= "${@:3}" || failed+=("$1")
}

rm -rf build/wheels-*
# Each build keeps only one core busy.
installs=()
for version in "${versions[@]}"; do
  install "$VENV-$version" "$version" requirements/no-framework.txt &
  installs+=($!)
done
for job in "${installs[@]}"; do wait "$job"; done

for version in "${versions[@]}"; do
  check "Python $version" "$VENV-$version" -k 'not jax' \
    tests/python/run tests/python/*/test_{plain_values,python_sinks,watch}.py
done

oldest=$VENV-oldest
install "$oldest" "${versions[0]}" requirements/oldest.txt
check "the oldest JAX and W&B" "$oldest" -k 'jax or wandb' \
  tests/python/*/test_{jax,jax_loops,wandb,ranks,doctor,process}.py
if [[ $with_torch != no ]]; then
  install "$oldest" "${versions[0]}" requirements/oldest-torch.txt
  check "the oldest torch" "$oldest" -k 'torch or tensors' \
    tests/python/*/test_{torch,torch_compile,ranks,doctor,no_harm}.py
fi

trainers=$(realpath "$VENV-trainers")
"$VENV/bin/pip" --disable-pip-version-check -qq install --no-compile --no-deps --upgrade \
  --target "$trainers" -r requirements/oldest-trainers.txt
# A newer library that is hidden there would still announce its plug-in to pytest.
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$trainers:$PWD/python \
  check "the oldest Lightning and transformers" "$VENV" -p xdist.plugin \
  -k 'not two_ranks' tests/python/trainers/test_{lightning,transformers}.py

((${#failed[@]} == 0)) || { printf 'Failed: %s\n' "${failed[@]}" && exit 1; }
