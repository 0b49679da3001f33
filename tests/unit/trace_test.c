/* The recorder, on messages that a real sandbox cannot quickly or safely be made to send. */

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "points.pb-c.h"
#include "runtimes/channel/trace_marks.h"
#include "runtimes/trace/names.h"
#include "runtimes/trace/recorder.h"
#include "tests/unit/support/unit.h"

enum { GUEST = 1, EXECVE = 3, EXIT = 4, OPEN = 7, CONNECT = 10 };
#define BYTES_OF(text) ((ProtobufCBinaryData){strlen(text), (uint8_t *)(text)})

static void send_point(struct recorder *recorder, uint8_t type, int pid, Point__Context **slot, const void *message)
{
    static uint8_t bytes[128 * 1024] = {8};
    Point__Context context = POINT__CONTEXT__INIT;
    context.pid = pid;
    *slot = &context;
    bytes[2] = type;
    recorder_read(recorder, bytes, 8 + protobuf_c_message_pack(message, bytes + 8));
    *slot = NULL;
}

static void mark(struct recorder *recorder, int pid, const char *line)
{
    Point__OpenCall call = POINT__OPEN_CALL__INIT;
    call.folder_fd = TRACE_MARK_FD;
    call.path = BYTES_OF(line);
    send_point(recorder, OPEN, pid, &call.context, &call);
}

static void start_program(struct recorder *recorder, int pid, const char *word)
{
    Point__Execve exec = POINT__EXECVE__INIT;
    exec.argv = &BYTES_OF(word);
    exec.n_argv = 1;
    send_point(recorder, EXECVE, pid, &exec.context, &exec);
}

static void end_program(struct recorder *recorder, int pid, int code)
{
    Point__Exit ending = POINT__EXIT__INIT;
    ending.wait_status = code << 8;
    send_point(recorder, EXIT, pid, &ending.context, &ending);
}

static struct recorder *started_recorder(void)
{
    struct recorder *recorder = recorder_new(&(struct strings){0}, NULL);
    assert_false(recorder_has_started(recorder));
    mark(recorder, GUEST, "a0 ");
    assert_true(recorder_has_started(recorder));
    return recorder;
}

static void paths_are_made_absolute_and_plain(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"/a/b", "c", "/a/b/c"}, {"/a", "/usr/../tmp//x/", "/tmp/x"}, {"/a", "../../..", "/"},
        {"/a", NULL, "/a"},      {NULL, "./.x/..y", "/.x/..y"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_MEMORY char *name = name_of_file(cases[i][0], cases[i][1]);
        assert_string_equal(name, cases[i][2]);
    }
}

static void an_unreachable_address_is_a_wall(void **state)
{
    (void)state;
    OWNED(recorder) struct recorder *recorder = started_recorder();
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = htons(443)};
    inet_pton(AF_INET6, "2001:db8::1", &address.sin6_addr);
    Point__Result result = POINT__RESULT__INIT;
    Point__ConnectCall call = POINT__CONNECT_CALL__INIT;
    result.error_number = ENETUNREACH;
    call.result = &result;
    call.address = (ProtobufCBinaryData){sizeof(address), (uint8_t *)&address};
    start_program(recorder, 2, "curl");
    send_point(recorder, CONNECT, 2, &call.context, &call);
    end_program(recorder, 2, 7);

    OWNED(recording) struct recording recording = {0};
    recorder_take(recorder, &(struct job_ending){0}, &recording);
    assert_int_equal(recording.trace.access_count, 1);
    assert_string_equal(recording.trace.accesses[0].error, "ENETUNREACH");
    assert_string_equal(recording.walls[WALL_NETWORK].target, "[2001:db8::1]:443");
}

static void only_the_guest_can_withdraw_a_process(void **state)
{
    (void)state;
    OWNED(recorder) struct recorder *recorder = started_recorder();
    start_program(recorder, 2, "stays");
    mark(recorder, 2, "d2 ");
    start_program(recorder, 3, "goes");
    mark(recorder, GUEST, "d3 ");

    OWNED(recording) struct recording recording = {0};
    recorder_take(recorder, &(struct job_ending){0}, &recording);
    assert_int_equal(recording.trace.process_count, 1);
    assert_string_equal(recording.trace.processes[0].argv, "[\"stays\"]");
}

static void programs_are_bounded_in_number_and_size_for_each_job(void **state)
{
    (void)state;
    static char long_word[40000];
    memset(long_word, 'x', sizeof(long_word) - 1);
    OWNED(recorder) struct recorder *recorder = started_recorder();
    for (int i = 0; i < 20003; i++) {
        start_program(recorder, 2, i < 300 ? long_word : "short");
        end_program(recorder, 2, 0);
    }
    recorder_read(recorder, (const uint8_t *)"junk", 4);

    OWNED(recording) struct recording full = {0};
    recorder_take(recorder, &(struct job_ending){0}, &full);
    assert_int_equal(full.trace.process_count, 20000);
    assert_int_equal(strlen(full.trace.processes[0].argv), 32 * 1024 + strlen("[\"\u2026\"]"));
    assert_int_equal(strlen(full.trace.processes[299].argv), 256 + strlen("[\"\u2026\"]"));
    assert_int_equal(full.findings.count, 3);
    assert_non_null(strstr(full.findings.items[0].detail, "dropped: 1;"));
    assert_non_null(strstr(full.findings.items[1].detail, "after 20000 programs, and 3 more"));
    assert_non_null(strstr(full.findings.items[2].detail, "cut short in 300 places"));

    OWNED(recording) struct recording next = {0};
    start_program(recorder, 2, "next");
    recorder_take(recorder, &(struct job_ending){0}, &next);
    assert_int_equal(next.trace.process_count, 1);
    assert_int_equal(next.findings.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_made_absolute_and_plain),
        cmocka_unit_test(an_unreachable_address_is_a_wall),
        cmocka_unit_test(only_the_guest_can_withdraw_a_process),
        cmocka_unit_test(programs_are_bounded_in_number_and_size_for_each_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
