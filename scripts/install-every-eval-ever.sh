#!/usr/bin/env bash
# Puts the validators of both Every Eval Ever schemas in TOOLS/bin, as every_eval_ever-SCHEMA.
# They need Python 3.12 or newer. Where none can be had, their tests are skipped.
set -uo pipefail
tools=$1

find_python() {
  local candidate
  for candidate in python3 python3.1{2,3,4} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python \
    "$tools/python3.12/bin/python"; do
    if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  command -v micromamba >/dev/null &&
    micromamba create --quiet --yes --prefix "$tools/python3.12" -c conda-forge python=3.12 >&2 &&
    echo "$tools/python3.12/bin/python"
}

# install_validator SCHEMA RELEASE
install_validator() {
  local command=every_eval_ever-$1 venv=$tools/every-eval-ever-$1 python
  if [ -x "$tools/bin/$command" ] || command -v "$command" >/dev/null; then return; fi
  if ! python=$(find_python); then
    echo "Install Python 3.12 or newer to test exports against the schema $1 validator." >&2
    return 0
  fi
  local pip=("$venv/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check)
  # Its other dependencies weigh 300 MB, and validation uses none of them.
  "$python" -m venv "$venv" &&
    "${pip[@]}" --no-deps "every-eval-ever==$2" &&
    "${pip[@]}" --no-warn-conflicts pydantic pyyaml requests rich &&
    mkdir -p "$tools/bin" &&
    ln -sf "$venv/bin/every_eval_ever" "$tools/bin/$command"
}

install_validator 0.2.2 0.2.3rc1 && install_validator 0.3.0 0.3.0
