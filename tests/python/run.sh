#!/usr/bin/env bash
# Installs the package as pip's users do, into an environment under the build folder, and tests it there:
# tests/python/run.sh [BUILD [PYTEST_OPTION...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
export BUILD=${1:-build}
venv=$BUILD/python-tests

[[ -x $venv/bin/pytest ]] || { python3 -m venv "$venv" && "$venv/bin/pip" -q install pytest numpy pillow; }
"$venv/bin/pip" -q install --no-deps --force-reinstall .
"$venv/bin/glmvis" --version
"$venv/bin/pytest" -q -p no:cacheprovider "${@:2}"
