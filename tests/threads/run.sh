#!/usr/bin/env bash
# Looks for data races with ThreadSanitizer: in the unit tests that use the fake back end, and in a busy worker and a
# busy MCP server with real sandboxes. It needs root, and build-test/ for the helper programs.
set -euo pipefail
cd "$(dirname "$0")/../.."

mapfile -t units < <(grep -l fake_backend.h tests/unit/*_test.c | xargs basename -s .c)
cmake -S . -B build-threads -G Ninja -DSANDBATCH_SANITIZE_THREADS=ON -DSANDBATCH_TESTS=ON -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG=-g1 >/dev/null
cmake --build build-threads --parallel "$(nproc)" --target sandbatch "${units[@]}" >build-threads/build.log ||
    { cat build-threads/build.log && exit 1; }
export SANDBATCH=$PWD/build-test/bin/sandbatch-threads
install build-threads/bin/sandbatch "$SANDBATCH"

# Reports go to files, because nobody hears the stderr or the exit code of a process in the background.
reports=$PWD/build-threads/reports
rm -rf "$reports"
mkdir "$reports"
export TSAN_OPTIONS="log_path='$reports/race' second_deadlock_stack=1"

# gcc 12's runtime cannot start where the kernel randomises addresses as widely as newer ones do.
failed=0
for unit in "${units[@]}"; do
    CMOCKA_MESSAGE_OUTPUT=TAP setarch -R "build-threads/tests/$unit" || failed=1
done
setarch -R bats --tap --timing tests/threads/busy.bats || failed=1

if [ -z "$(ls "$reports")" ]; then
    echo "ok - ThreadSanitizer reports nothing"
else
    echo "not ok - ThreadSanitizer has reports in $reports"
    head -q -n 70 "$reports"/*
    failed=1
fi
exit "$failed"
