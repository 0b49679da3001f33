#!/usr/bin/env bash
# Runs the linters on all code, and the type checker on the Python that ships. The compiler's own checks are in the
# build. clang-tidy reads build-test/compile_commands.json, so build first.
#
#   lint.sh [includes | quick | tidy [FILE...]]    default: all
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git -c safe.directory="$PWD" ls-files --cached --others --exclude-standard "$@" ':!tests/fuzz/seeds'; }

# A folder may include only those that docs/architecture.md puts below it.
layering() {
    local rule
    for rule in 'jobs store|runtimes|batch|tests' 'store runtimes|batch|tests' 'runtimes store|batch|tests' 'batch tests'; do
        if grep -rnE "^#include \"(\.\./)*(${rule#* })/" "${rule%% *}"; then
            echo "lint: the include above points against the layering" >&2
            return 1
        fi
    done
}

# Nor may the rooms of a folder, such as runtimes/sandbox/ and runtimes/images/, include each other in a circle.
circles() {
    grep -roP --include='*.[ch]' '^#include "\K\w+/\w+(?=/)' jobs store runtimes batch |
        sed -E 's|^([^/]+/[^/:]+)[^:]*:|\1 |' | tsort >/dev/null
}

includes() {
    layering
    circles
}

quick() {
    includes
    files '*.c' '*.h' | xargs clang-format --dry-run --Werror
    files '*.sh' '*.bash' .ci/run | xargs shellcheck --shell=bash
    # In bats files, a job's command is in single quotes on purpose, and `run` and `load` set the variables.
    files '*.bats' | xargs shellcheck --exclude=SC2016,SC2030,SC2031,SC2153,SC2154
    files '*.py' | xargs /usr/bin/flake8
    # One at a time, as these are separate programs, some with the same name.
    files '*.py' ':!tests' | xargs -n 1 /usr/bin/mypy --strict --no-error-summary --ignore-missing-imports \
        --cache-dir=build-test/mypy
}

# The analyser's own budget of steps for a function takes a quarter of an hour in all, so only --full spends that.
tidy() {
    if (($#)); then printf '%s\n' "$@"; else files '*.c'; fi |
        xargs -P "${LINT_JOBS:-$(nproc)}" -n 8 clang-tidy -p build-test --quiet \
            --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics \
            --extra-arg={-Xclang,-analyzer-config,-Xclang,"max-nodes=${LINT_STEPS:-5000}"}
}

case ${1-} in
includes) includes ;;
quick) quick ;;
tidy) tidy "${@:2}" ;;
*) quick && tidy ;;
esac
