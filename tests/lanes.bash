# Chooses lanes and runs them side by side. A lane is a command that prints "ok" or "not ok" for each test, as in TAP.
# Sourced by run.sh, which sets $logs to an empty folder.

lanes=()
declare -A lane_sets lane_needs lane_commands

# lane SET NEEDS NAME COMMAND...: SET is quick, default or full, each of which holds those before it. NEEDS has words
# for what must be prepared; with the word `slow` it gets a CPU of its own. The first definition of a name counts.
lane() {
    [ -z "${lane_sets[$3]-}" ] || return 0
    lanes+=("$3")
    lane_sets[$3]=$1
    lane_needs[$3]=$2
    lane_commands[$3]=$(printf '%q ' "${@:4}")
}

in_set() { [[ $2 == full || ${lane_sets[$1]} == quick || ${lane_sets[$1]} == "$2" ]]; }

# choose_lanes SET [PATTERN...]: keeps the lanes of that set whose names contain a pattern. Each must match one.
choose_lanes() {
    local name pattern kept=() elsewhere
    local -A wanted=()
    (($# > 1)) || set -- "$1" ""
    for pattern in "${@:2}"; do
        kept=() elsewhere=
        for name in "${lanes[@]}"; do
            [[ $name == *$pattern* ]] || continue
            if in_set "$name" "$1"; then kept+=("$name") && wanted[$name]=1; else elsewhere=$name; fi
        done
        ((${#kept[@]} == 0)) || continue
        echo "no $1 lane matches \"$pattern\"${elsewhere:+, but with --full \"$elsewhere\" does}; --list names them" >&2
        return 2
    done
    kept=()
    for name in "${lanes[@]}"; do
        [ -z "${wanted[$name]-}" ] || kept+=("$name")
    done
    lanes=("${kept[@]}")
}

lane_has_need() { [[ " ${lane_needs[$1]} " == *" $2 "* ]]; }

# needed WORD: whether any chosen lane needs that.
needed() {
    local name
    for name in "${lanes[@]}"; do
        ! lane_has_need "$name" "$1" || return 0
    done
    return 1
}

count_passes() { grep '^ok ' | grep -cvi '# skip' || true; }

run_lane() {
    local log=${logs:?}/${1//[^a-zA-Z0-9]/-}.log status=0 problem="" passes spent TIMEFORMAT='%0R s, %P%% of a CPU'
    spent=$({ time { (eval "${lane_commands[$1]}") >"$log" 2>&1 </dev/null; }; } 2>&1) || status=$?
    passes=$(count_passes <"$log")
    if ((status)); then
        problem="exited with $status"
    elif ((passes == 0)); then
        problem="ran no test"
    elif [ -n "${CI-}" ] && grep -qi '^ok .*# skip' "$log"; then
        problem="skipped a test, which in CI is a failure"
    fi
    [ -z "$problem" ] || grep -q '^not ok ' "$log" || printf '\nnot ok - %s %s\n' "$1" "$problem" >>"$log"
    grep -i '^ok .*# skip' "$log" | sed 's/^ok /NOT TESTED: /' || true
    if grep -q '^not ok ' "$log"; then
        printf 'FAIL  %s\n%s\n' "$1" "$(grep -v '^ok ' "$log" | tail -n 150 | cut -c 1-1000)"
    else
        echo "pass  $1 ($passes in $spent)"
    fi
}

# Starts the chosen lanes in their order, one a CPU and one more, as sandboxes often wait. False if any fails.
run_lanes() {
    local name passed failed at_once=$(($(nproc) + 1))
    for name in "${lanes[@]}"; do
        ! lane_has_need "$name" slow || at_once=$(nproc)
        while (($(jobs -rp | wc -l) >= at_once)); do wait -n || true; done
        run_lane "$name" &
    done
    wait
    passed=$(cat "$logs"/*.log | count_passes)
    failed=$(cat "$logs"/*.log | grep -c '^not ok ' || true)
    echo "$passed passed, $failed failed"
    ((passed > 0 && failed == 0))
}
