/* What the host makes of a sandbox that lies. An honest guest sends none of this, so it is played from recordings. */

#include "tests/unit/support/unit.h"

#include <archive.h>
#include <archive_entry.h>

#include "runtimes/attempt/capture.h"
#include "tests/unit/support/scripted_sandbox.h"

struct member {
    const char *path;
    mode_t type;
    const char *link;
    size_t size;
};

static void add_tar(struct channel *script, const struct member *members, size_t count, size_t cut_bytes)
{
    static char bytes[64 * 1024], zeros[16 * 1024];
    size_t size = 0;
    struct archive *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    archive_write_set_bytes_per_block(tar, 0);
    assert_int_equal(archive_write_open_memory(tar, bytes, sizeof(bytes), &size), ARCHIVE_OK);
    for (size_t i = 0; i < count; i++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_copy_pathname(entry, members[i].path);
        archive_entry_set_mode(entry, members[i].type | 0644);
        archive_entry_set_size(entry, (la_int64_t)members[i].size);
        (members[i].type == S_IFLNK ? archive_entry_copy_symlink : archive_entry_copy_hardlink)(entry, members[i].link);
        assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
        archive_write_data(tar, zeros, members[i].size);
        archive_entry_free(entry);
    }
    archive_write_free(tar);
    channel_send(script, FRAME_ARTIFACTS, 0, bytes, size - cut_bytes);
    channel_send(script, FRAME_ARTIFACTS, 0, NULL, 0);
}

static struct outcome play_tar(void **state, const struct member *members, size_t count, size_t cut_bytes)
{
    OWNED(channel) struct channel script = {0};
    channel_send(&script, FRAME_STARTED, 0, NULL, 0);
    channel_send(&script, FRAME_EXITED, 0, "code=0", 7);
    add_tar(&script, members, count, cut_bytes);
    return play_recording(script.outgoing.data, script.outgoing.size, *state);
}

static void only_regular_files_with_plain_paths_become_artifacts(void **state)
{
    const struct member members[] = {
        {"../up", S_IFREG, NULL, 1},    {"/etc/passwd", S_IFREG, NULL, 1},   {"a/../../b", S_IFREG, NULL, 1},
        {"link", S_IFLNK, "/etc", 0},   {"hard", S_IFREG, "/etc/passwd", 0}, {"device", S_IFCHR, NULL, 0},
        {"a/good", S_IFREG, NULL, 3},   {"a/good", S_IFREG, NULL, 1},        {"a", S_IFREG, NULL, 1},
        {"a/good/x", S_IFREG, NULL, 1}, {"\033[2J\xff", S_IFREG, NULL, 1},
    };
    OWNED(outcome) struct outcome out = play_tar(state, members, COUNT_OF(members), 0);
    assert_int_equal(out.status, STATUS_SUCCEEDED);
    assert_int_equal(out.artifact_count, 2);
    assert_string_equal(out.artifacts[0].path, "a/good");
    assert_int_equal(out.artifacts[0].blob.size_bytes, 3);
    assert_string_equal(out.artifacts[1].path, "\\x1b[2J\\xff");
    assert_int_equal(out.findings.count, 9);
}

static void the_host_holds_the_artifact_limit_itself(void **state)
{
    const struct member members[] = {{"one", S_IFREG, NULL, 6000}, {"two", S_IFREG, NULL, 6000}};
    OWNED(outcome) struct outcome out = play_tar(state, members, COUNT_OF(members), 0);
    assert_int_equal(out.reason_code, REASON_ARTIFACT_LIMIT);
    assert_int_equal(out.artifact_count, 1);
}

static void half_a_file_is_no_artifact_and_no_success(void **state)
{
    OWNED(outcome) struct outcome out = play_tar(state, &(struct member){"one", S_IFREG, NULL, 6000}, 1, 4000);
    assert_int_equal(out.reason_code, REASON_SANDBOX_DIED);
    assert_int_equal(out.artifact_count, 0);
}

static void names_that_the_guest_left_out_are_redacted_and_few(void **state)
{
    OWNED(channel) struct channel script = {0};
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "path", "gh%s_%s", "p", "a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5a1B2c3D4e5");
    fields_add(&fields, "why", "type");
    channel_send(&script, FRAME_STARTED, 0, NULL, 0);
    channel_send(&script, FRAME_EXITED, 0, "code=0", 7);
    for (int i = 0; i < 300; i++)
        channel_send(&script, FRAME_LEFT_OUT, 0, fields.data, fields.size);
    add_tar(&script, NULL, 0, 0);
    OWNED(outcome) struct outcome out = play_recording(script.outgoing.data, script.outgoing.size, *state);
    assert_int_equal(out.status, STATUS_SUCCEEDED);
    assert_int_equal(out.findings.count, 2 * 100); /* each is redacted, and then dropped */
    assert_string_equal(out.findings.items[1].source, "out/[REDACTED:github_token]");
}

static void garbage_fails_the_job_and_keeps_its_output(void **state)
{
    OWNED(channel) struct channel script = {0};
    channel_send(&script, FRAME_STARTED, 0, NULL, 0);
    channel_send(&script, FRAME_STDOUT, 0, "before", 6);
    buffer_add(&script.outgoing, "garbage, and more of it");
    OWNED(outcome) struct outcome out = play_recording(script.outgoing.data, script.outgoing.size, *state);
    assert_int_equal(out.status, STATUS_FAILED);
    assert_contains(out.reason, "broke its channel");
    assert_string_equal(out.out.kept.data, "before");
}

static struct outcome play_report(void **state, const char *start, size_t start_size, const char *report, size_t size)
{
    OWNED(channel) struct channel script = {0};
    channel_send(&script, FRAME_STARTED, 0, start, start_size);
    channel_send(&script, FRAME_EXITED, 0, report, size);
    add_tar(&script, NULL, 0, 0);
    return play_recording(script.outgoing.data, script.outgoing.size, *state);
}

#define PLAY_REPORT(start, report) play_report(state, start, sizeof(start), report, sizeof(report))

static void what_is_said_after_the_job_ran_never_becomes_a_reason(void **state)
{
    OWNED(outcome) struct outcome forged = PLAY_REPORT("", "code=3\0unpack_problem=secret\0full=secret");
    assert_int_equal(forged.status, STATUS_FAILED);
    assert_string_equal(forged.reason, "exited with code 3");
    OWNED(outcome) struct outcome honest = PLAY_REPORT("unpack_problem=no room", "");
    assert_int_equal(honest.status, STATUS_ERROR);
    assert_contains(honest.reason, "no room");
}

static void the_guest_can_call_a_time_out_but_not_invent_time(void **state)
{
    OWNED(outcome) struct outcome late = PLAY_REPORT("", "code=0\0timed_out=1");
    assert_int_equal(late.status, STATUS_TIMEOUT);
    OWNED(outcome) struct outcome boastful = PLAY_REPORT("", "code=0\0run_ms=999999999");
    assert_int_equal(boastful.status, STATUS_SUCCEEDED);
    assert_in_range(boastful.run_ms, 0, 60000);
}

static void a_wait_for_a_frame_ends_for_each_cause(void **state)
{
    (void)state;
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    OWNED(channel) struct channel ours = {.in_fd = pair[0], .out_fd = pair[0]};
    OWNED(channel) struct channel theirs = {.in_fd = pair[1], .out_fd = pair[1]};
    struct frame frame;
    struct error err;
    channel_send(&ours, FRAME_PING, 0, NULL, 0);
    assert_false(channel_await(&ours, -1, 0, &frame, &err));
    assert_contains(err.message, "in time");
    assert_false(channel_await(&ours, pair[1], INT64_MAX, &frame, &err)); /* the ping has made that readable */
    assert_contains(err.message, "no longer wanted");
    assert_ok(channel_await(&theirs, -1, INT64_MAX, &frame, &err), &err);
    assert_int_equal(frame.type, FRAME_PING);
    assert_true(write_all(pair[0], "garbage!", 8));
    assert_false(channel_await(&theirs, -1, INT64_MAX, &frame, &err));
    assert_contains(err.message, "no frame");
    close(pair[1]);
    assert_false(channel_await(&ours, -1, INT64_MAX, &frame, &err));
    assert_contains(err.message, "ended");
    close(pair[0]);
}

static void output_is_cut_the_same_however_it_arrives(void **state)
{
    (void)state;
    static const char text[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    static const struct {
        int64_t cap_bytes;
        const char *kept;
    } cases[] = {{36, text}, {8, "0123\n[sandbatch: 28 bytes omitted]\nwxyz"}, {0, "[sandbatch: 36 bytes omitted]\n"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t piece = 1; piece <= strlen(text); piece++) {
            OWNED(capture) struct capture capture = capture_new(cases[i].cap_bytes, NULL);
            for (size_t at = 0; at < strlen(text); at += piece)
                capture_write(&capture, text + at, strnlen(text + at, piece), NULL);
            OWNED(outcome) struct outcome out = outcome_blank();
            capture_finish(&capture, &out.out);
            assert_string_equal(out.out.kept.data, cases[i].kept);
            assert_int_equal(out.out.truncated, i > 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_regular_files_with_plain_paths_become_artifacts),
        cmocka_unit_test(the_host_holds_the_artifact_limit_itself),
        cmocka_unit_test(half_a_file_is_no_artifact_and_no_success),
        cmocka_unit_test(names_that_the_guest_left_out_are_redacted_and_few),
        cmocka_unit_test(garbage_fails_the_job_and_keeps_its_output),
        cmocka_unit_test(what_is_said_after_the_job_ran_never_becomes_a_reason),
        cmocka_unit_test(the_guest_can_call_a_time_out_but_not_invent_time),
        cmocka_unit_test(a_wait_for_a_frame_ends_for_each_cause),
        cmocka_unit_test(output_is_cut_the_same_however_it_arrives),
    };
    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
