#!/usr/bin/env bash
# Checks the format and lints every tracked source: scripts/lint.sh [BUILD]
# It runs all the tools before it fails, so that one run shows everything.
set -uo pipefail
cd "$(dirname "$0")/.." || exit 2
venv=${1:-build}/lint
failed=()

# over PATTERNS COMMAND...: runs the command on the tracked files that match.
over() {
    local patterns
    read -ra patterns <<<"$1"
    echo "== $2"
    git ls-files -z "${patterns[@]}" | xargs -0r "${@:2}" || failed+=("$2")
}

scripts/setup.sh lint
[[ -x $venv/bin/mypy ]] || { python3 -m venv "$venv" && "$venv/bin/pip" -q install ruff==0.14.0 mypy==1.18.2 numpy; }

over '*.c *.h *.cu *.cuh' clang-format --dry-run -Werror
over '*.c *.h *.cu *.cuh' scripts/check-includes.sh
over '*.sh *.bash .ci/run' shellcheck -x
over '*.py *.pyi' "$venv/bin/ruff" check -q
over '*.py *.pyi' "$venv/bin/ruff" format -q --diff
over '*.py *.pyi :!tests' "$venv/bin/mypy"

echo "== clang-tidy"
read -ra flags < <(make -s print-host-flags)
flags+=(-isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')")
git ls-files -z '*.c' | xargs -0 -P "$(nproc)" -I{} clang-tidy --quiet {} -- "${flags[@]}" -Wcomma 2>&1 |
    sed '/ warnings\? generated\.$/d' || failed+=(clang-tidy)

((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}" && exit 1; }
