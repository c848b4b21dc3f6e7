#!/usr/bin/env bash
# Tests `glmvis serve` with Python's clients: tests/serve/run.sh [BUILD [PYTEST_OPTION...]]
# It builds nothing. The clients go into an environment under the build folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
export BUILD=${1:-build}
venv=$BUILD/serve-tests

[[ -x $venv/bin/pytest ]] || { python3 -m venv "$venv" && "$venv/bin/pip" -q install pytest openai prometheus-client pyzmq; }
"$venv/bin/pytest" -q -p no:cacheprovider tests/serve "${@:2}"
