#include "tests/unit/support/unit.h"

#include <errno.h>

#include "jobs/base/units.h"
#include "runtimes/attempt/verdict.h"

#define EXITED(code) .started = true, .exited = true, .exit_code = (code)
#define SIGNALLED(number) EXITED(UNMEASURED), .signal = (number)
#define BROKE(how) .started = true, .exit_code = UNMEASURED, .end = (how)

static const struct {
    struct observed seen;
    struct evidence evidence;
    const char *status, *code, *reason;
    int exit_code, signal;
    bool transient;
} cases[] = {
    {{EXITED(0)}, {0}, "succeeded", "exited", "code 0", 0, 0, false},
    {{EXITED(137)}, {0}, "failed", "exit_code", "code 137", 137, 0, false},
    {{SIGNALLED(9)}, {.oom_kills = UNMEASURED}, "failed", "signal", "SIGKILL", UNMEASURED, 9, false},
    {{SIGNALLED(9)}, {.oom_kills = 1}, "oom", "memory_limit", "128M, which counts its files", UNMEASURED, 0, false},
    {{SIGNALLED(9), .files_on_disk = true}, {.oom_kills = 1}, "oom", "memory_limit", "128M; ", UNMEASURED, 0, false},
    {{EXITED(0)}, {.oom_kills = 1}, "oom", "memory_limit", "128M", UNMEASURED, 0, false},
    {{BROKE(RELAY_CLOSED)}, {.oom_kills = 1}, "oom", "memory_limit", "128M", UNMEASURED, 0, false},
    {{BROKE(RELAY_CLOSED)}, {0}, "failed", "sandbox_died", "ended", UNMEASURED, 0, false},
    {{BROKE(RELAY_GARBAGE)}, {0}, "failed", "sandbox_died", "broke its channel", UNMEASURED, 0, false},
    {{EXITED(0), .end = RELAY_GARBAGE}, {0}, "failed", "sandbox_died", "artifacts", 0, 0, false},
    {{EXITED(UNMEASURED)}, {0}, "failed", "sandbox_died", "broke its channel", UNMEASURED, 0, false},
    /* Whatever the guest says, the host's clock decides. */
    {{EXITED(0), .timed_out = true}, {0}, "timeout", "time_limit", "1m30s", UNMEASURED, 0, false},
    {{BROKE(RELAY_LATE), .timed_out = true}, {0}, "timeout", "time_limit", "1m30s", UNMEASURED, 0, false},
    {{EXITED(0), .stopped = true}, {0}, "cancelled", "cancelled", "cancelled", UNMEASURED, 0, false},
    {{EXITED(UNMEASURED), .start_errno = ENOENT}, {0}, "failed", "command_not_found", "\"tool\"", 127, 0, false},
    {{EXITED(UNMEASURED), .start_errno = EACCES}, {0}, "failed", "not_executable", "\"standard\"", 126, 0, false},
    {{EXITED(127), .last_error_line = "sh: 1: x: not found"},
     {0},
     "failed",
     "command_not_found",
     "x: not",
     127,
     0,
     false},
    {{EXITED(127), .last_error_line = "\033[2J"}, {0}, "failed", "exit_code", "(\\x1b[2J)", 127, 0, false},
    {{EXITED(1), .refused_host = "example.org:443"}, {0}, "failed", "exit_code", "refused example.org", 1, 0, false},
    {{EXITED(1), .met_pids_limit = true}, {0}, "failed", "exit_code", "raise limits.pids", 1, 0, false},
    {{SIGNALLED(11), .compiling = true}, {0}, "failed", "compile_failed", "compiler was killed", UNMEASURED, 11, false},
    {{EXITED(0), .over_artifact_limit = true}, {0}, "failed", "artifact_limit", "limits.artifacts", 0, 0, false},
    {{EXITED(0), .blocked = "a key"}, {0}, "rejected", "guardrail", "a key", 0, 0, false},
    {{.exit_code = UNMEASURED, .end = RELAY_CLOSED},
     {0},
     "error",
     "start_failed",
     "before the job",
     UNMEASURED,
     0,
     true},
    {{BROKE(RELAY_GATEWAY_DIED)}, {0}, "error", "internal", "gateway", UNMEASURED, 0, true},
    {{BROKE(RELAY_CLOSED)},
     {.fault = REASON_EVICTED, .fault_is_transient = true, .detail = "drained"},
     "error",
     "evicted",
     "drained",
     UNMEASURED,
     0,
     true},
};

static void each_ending_has_its_true_status(void **state)
{
    (void)state;
    char tool[] = "tool", image[] = "host";
    const struct spec spec = {.image = image,
                              .command = {(char *[]){tool, NULL}, 1},
                              .limits = {.timeout_ms = 90000, .memory_bytes = 128 * MIB}};
    const struct policy policy = {.name = "strict"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(outcome) struct outcome out = outcome_blank();
        verdict_judge(&cases[i].seen, &cases[i].evidence, &spec, &policy, &out);
        assert_contains(out.reason, cases[i].reason);
        assert_string_equal(status_name(out.status), cases[i].status);
        assert_string_equal(reason_name(out.reason_code), cases[i].code);
        assert_int_equal(out.exit_code, cases[i].exit_code);
        assert_int_equal(out.signal, cases[i].signal);
        assert_int_equal(out.transient, cases[i].transient);
    }
}

static void a_sign_on_stdout_counts_when_stderr_has_none(void **state)
{
    (void)state;
    char image[] = "host";
    OWNED(outcome) struct outcome out = outcome_blank();
    buffer_add(&out.out.kept, "E   ModuleNotFoundError: No module named 'absent'\n");
    buffer_add(&out.err.kept, "make: *** [Makefile:2: test] Error 2\n");
    verdict_judge(&(struct observed){EXITED(2)}, &(struct evidence){0}, &(struct spec){.image = image},
                  &(struct policy){.name = "strict"}, &out);
    assert_contains(out.reason, "the module \"absent\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ending_has_its_true_status),
        cmocka_unit_test(a_sign_on_stdout_counts_when_stderr_has_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
