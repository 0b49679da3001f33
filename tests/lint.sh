#!/usr/bin/env bash
# Runs the linters on all code, and the type checker on the Python that ships. The compiler's own checks are in the
# build. `calls` and `tidy` read build-test/, so build first.
#
#   lint.sh [includes | calls | quick | tidy [FILE...]]    default: all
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

# The front doors only parse and print. serve/ joins http/ and mcp/ into one server; no other room includes a door.
front_doors() {
    local door
    if grep -rnE '\bstore_\w+\(|\bstruct store\b|(\.|->)store\b|^#include "store/' --include='*.[ch]' \
        batch/{cli,http,mcp,serve,command}; then
        echo "lint: the line above uses the store from a front door; call batch/client/ instead" >&2
        return 1
    fi
    for door in 'cli cli' 'http (http|serve)' 'mcp (mcp|serve)' 'serve serve'; do
        if grep -rn "^#include \"batch/${door% *}/" batch/*/ | grep -vE "^batch/${door#* }/"; then
            echo "lint: the line above includes a front door from outside; move what is shared below both" >&2
            return 1
        fi
    done
}

includes() {
    layering
    circles
    front_doors
}

# No source files may call each other in a circle. Each symbol that an object file needs is paired with the file that
# defines it, and tsort names the files of any circle.
calls() {
    grep -oP ' -o \K(jobs|store|runtimes|batch)/\S+\.o' build-test/compile_commands.json | grep -v /llhttp/ |
        (cd build-test && xargs nm --print-file-name --portability --extern-only) |
        sed -E 's|CMakeFiles/[^/]+/||; s|\.o:||' |
        awk '$3 == "U" { users[$2] = users[$2] " " $1 }
             $3 ~ /[TDRB]/ && $2 != "main" { definers[$2] = definers[$2] " " $1 }
             END { for (name in users) {
                       split(users[name], from); split(definers[name], to)
                       for (i in from) for (j in to) print from[i], to[j] } }' |
        sort -u | tsort >/dev/null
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
calls) calls ;;
quick) quick ;;
tidy) tidy "${@:2}" ;;
*) quick && calls && tidy ;;
esac
