/* The table of hints, against what programs print. */

#include <stdio.h>

#include "runtimes/attempt/hints.h"
#include "tests/unit/support/unit.h"

static const struct circumstances strict = {true, true, true, true, false, "strict", "host", 64, NULL};
static const struct circumstances unwalled = {.policy = "own", .image = "host", .pids = 64};

/* Gives "cause: hint", or "". Valid until the next call. */
static const char *guess(const char *text, const struct circumstances *job)
{
    static char answer[1024];
    OWNED(buffer) struct buffer output = {0};
    OWNED(buffer) struct buffer hint = {0};
    buffer_add(&output, text);
    const char *cause = hint_find(&output, job, &hint);
    snprintf(answer, sizeof(answer), "%s%s%s", cause ? cause : "", cause ? ": " : "", buffer_text(&hint));
    return answer;
}

static void each_wall_is_known_by_what_programs_say_of_it(void **state)
{
    (void)state;
    static const struct {
        const char *output, *part;
        bool anywhere; /* also where the policy has no such wall */
    } cases[] = {
        {"curl: (60) SSL certificate problem: unable to get local issuer certificate\n", "local_certificates", true},
        {"bash: fork: retry: Resource temporarily unavailable\n", "pids: it met its limit of 64 ", true},
        {"sh: 0: Cannot fork", "pids: ", true},
        {"java.lang.OutOfMemoryError: unable to create native thread: possibly\n\tat Main.main\n", "pids: ", true},
        {"runtime: failed to create new OS thread (have 64 already; errno=11)\n", "pids: ", true},
        {"    pid = os.fork()\n          ^^^^^^^^^\nBlockingIOError: [Errno 11] Resource temporarily", "pids: ", true},
        {"terminate called after throwing an instance of 'std::system_error'\n"
         "  what():  Resource temporarily unavailable\n",
         "pids: ", true},
        {"Error: listen EPERM: operation not permitted 127.0.0.1\n", "socket: the system call socket", false},
        {"listen tcp 127.0.0.1:0: socket: operation not permitted\n", "policy \"strict\"", false},
        {"mount(2): Operation not permitted\n", "syscall: the system call mount ", false},
        {"curl: (6) Could not resolve host: example.org\n", "network: it wanted the network", true},
        {"URLError: <urlopen error [Errno 111] Connection refused>\n", "its localhost is its own", false},
        {"sh: 1: ./a.out: Permission denied\n", "not_executable: ", false},
        {"fork/exec /tmp/go-build1/b001/exe/a: permission denied\n", "not_executable: ", false},
        {"touch: cannot touch '/etc/x': Read-only file system\n", "read_only: ", true},
        {"mkdir: cannot create directory '/app': Read-only file system\n", "`user: root`", true},
        {"E: Unable to acquire the dpkg frontend lock (/var/lib/dpkg/lock-frontend), are you root?\n",
         "needs_root: ", true},
        {"cat: /etc/shadow: Permission denied\n", "`user: root`", true},
        {"PermissionError: [Errno 13] Permission denied: '/root/.cache'\n", "needs_root: ", true},
        {"chown: changing ownership of 'a': Operation not permitted\n", "needs_root: ", true},
        {"Error: Cannot find module '@scope/left-pad'\n", "module: the module \"@scope/left-pad\"", true},
        {"Can't locate Foo/Bar.pm in @INC (you may need", "\"Foo/Bar.pm\"", true},
        {"/usr/bin/python3: No module named pytest\n", "\"pytest\"", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_contains(guess(cases[i].output, &strict), cases[i].part);
        assert_int_equal(*guess(cases[i].output, &unwalled) != '\0', cases[i].anywhere);
    }
}

static void ordinary_failures_get_no_hint(void **state)
{
    (void)state;
    static const char *const outputs[] = {
        "",
        "ZeroDivisionError: division by zero\n",
        "cat: notes.txt: Permission denied\n",
        "BlockingIOError: [Errno 11] Resource temporarily unavailable\n",
        "Error: Cannot find module '/workspace/typo.js'\n",
        "curl: (7) Failed to connect to localhost port 80 after 0 ms\n",
    };
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        assert_string_equal(guess(outputs[i], &strict), "");
}

static void the_last_sign_wins_and_only_a_plain_name_is_quoted(void **state)
{
    (void)state;
    assert_contains(guess("No module named 'a'\ncan't start new thread\n", &strict), "pids: ");
    assert_contains(guess("can't start new thread\nNo module named 'a'\nNo module named 'b$1\"\033'", &strict),
                    "the module \"b\" is");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wall_is_known_by_what_programs_say_of_it),
        cmocka_unit_test(ordinary_failures_get_no_hint),
        cmocka_unit_test(the_last_sign_wins_and_only_a_plain_name_is_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
