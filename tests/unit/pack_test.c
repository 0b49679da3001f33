#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/manifest/gathering.h"
#include "tests/unit/support/desk.h"

/* In two pieces, so that no scanner takes this file for a leak. */
#define SECRET \
    "AKIA"     \
    "Q3EGRT7LM2XW5ZPD"

static void code_keeps_its_place_and_inputs_go_by_base_name(void **state)
{
    struct desk *desk = *state;
    static const char *const names[] = {"main.py",      "lib/a.py",        "lib/sub/b.py",
                                        "data/x y.csv", "data/2026/z.csv", "out/old"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        desk_write(desk, names[i], "text");
    static const char *const cases[][2] = {
        {"code: [./main.py, lib/sub/, '*.py']", "main.py lib/sub/b.py"},
        {"code: '**/*.py'", "main.py lib/a.py lib/sub/b.py"},
        {"code: .", "data/2026/z.csv data/x y.csv lib/a.py lib/sub/b.py main.py"},
        {"inputs: [data/x y.csv, lib/sub]", "in/x y.csv in/sub/b.py"},
        {"inputs: data/*.csv", "in/x y.csv"},
        {"inputs: data/**/*.csv", "in/x y.csv in/2026/z.csv"},
        {"inputs: [{path: main.py, as: a/b}, {path: main.py, as: c/}, {path: 'lib/*', as: d}]",
         "in/a/b in/c/main.py in/d/a.py in/d/sub/b.py"},
        {"stdin: {path: main.py}", PACK_STDIN_PATH},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_MEMORY char *manifest = xasprintf("command: x\n%s", cases[i][0]);
        assert_packed(desk, desk_accept(desk, manifest), cases[i][1]);
    }
    desk_refuse(desk, "command: x\ncode: out/old", "is for the job's artifacts");
    desk_refuse(desk, "command: x\ninputs: [mian.py]", "job.yaml:2:10: \"mian.py\" does not exist");
    assert_contains(desk->err.message, "did you mean \"main.py\"?");
    desk_refuse(desk, "command: x\ninputs: [lib\\a.py]", "separate folders with /");
    desk_refuse(desk, "command: x\ninputs: ['https://example.org/a.csv']", "under inputs as {url:");
    desk_refuse(desk, "command: x\nstdin: {path: lib}", "is a folder");
}

static void no_path_leads_out_of_the_manifests_folder(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "../workshop/outside.txt", "outside");
    desk_write(desk, "folder/file", "inside");
    desk_link(desk, "link", "../workshop/outside.txt");
    desk_link(desk, "folder/up", "../../workshop");
    static const char *const paths[] = {"../workshop/outside.txt",
                                        "../workshop/missing",
                                        "../workshop/*",
                                        "link",
                                        "folder",
                                        "folder/up/outside.txt",
                                        "l*",
                                        ".."};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        OWNED_MEMORY char *manifest = xasprintf("command: x\ncode: ['%s']", paths[i]);
        desk_refuse(desk, manifest, "leads outside the manifest's folder");
        assert_contains(desk->err.message, "job.yaml:2:8: ");
    }
    strings_addf(&desk->envelope.allow_paths, "%s/workshop", desk->root);
    assert_packed(desk, desk_accept(desk, "{command: x, code: [link, ../workshop]}"), "link workshop/outside.txt");
}

static void a_manifest_without_a_folder_reads_only_allowed_paths(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "a.txt", "text");
    OWNED_MEMORY char *text = xasprintf("{command: x, inputs: '%s/a.txt'}", desk->work);
    assert_false(submission_add_text(desk_start(desk), "stdin", NULL, text, strlen(text), &desk->err));
    assert_contains(desk->err.message, "has no folder of its own");
    strings_add(&desk->envelope.allow_paths, desk->work);
    assert_ok(submission_add_text(desk_start(desk), "stdin", NULL, text, strlen(text), &desk->err), &desk->err);
}

static void hidden_files_stay_out_unless_allowed_by_name(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, ".env", "private");
    desk_write(desk, ".git/config", "private");
    desk_write(desk, "a.txt", "text");
    desk_link(desk, "innocent", ".env");
    assert_packed(desk, desk_accept(desk, "{command: x, code: .}"), "a.txt");
    assert_findings(&desk->job.findings, ".env:hidden .git:hidden innocent:hidden");
    desk_refuse(desk, "{command: x, inputs: innocent}", "leads to a hidden file");
    desk_refuse(desk, "{command: x, inputs: .git/config}", "leads to a hidden file");
    desk_refuse(desk, "{command: x, inputs: '.e*'}", "matches nothing but hidden files");

    strings_add(&desk->envelope.allow_paths, desk->work);
    desk_refuse(desk, "{command: x, inputs: .env}", "leads to a hidden file");
    strings_addf(&desk->envelope.allow_paths, "%s/.env", desk->work);
    assert_packed(desk, desk_accept(desk, "{command: x, code: .}"), ".env a.txt innocent");
}

static void the_home_and_credentials_are_never_packed(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "a.txt", "text");
    desk_write(desk, "token", "private");
    desk_policy(desk, "services: {s: {url: 'https://s.example', headers: {K: {file: ../../work/token}}}}");
    strings_add(&desk->envelope.allow_paths, desk->root);
    strings_add(&desk->envelope.allow_paths, desk->config->home);
    desk_refuse(desk, "{command: x, inputs: ../home/config.yaml}", "sandbatch's own folder");
    desk_refuse(desk, "{command: x, inputs: token}", "holds a service's credential");
    assert_packed(desk, desk_accept(desk, "{command: x, inputs: ..}"), "in/work/a.txt");
}

static void only_regular_files_with_plain_names_are_packed(void **state)
{
    struct desk *desk = *state;
    OWNED_MEMORY char *fifo = path_join(desk->work, "fifo");
    assert_int_equal(mkfifo(fifo, 0600), 0);
    desk_refuse(desk, "{command: x, inputs: fifo}", "only regular files and folders");
    desk_write(desk, "loop/file", "");
    desk_link(desk, "loop/again", ".");
    desk_refuse(desk, "{command: x, inputs: loop}", "is a link to a folder that holds it");
    desk_link(desk, "dangling", "nowhere");
    desk_refuse(desk, "{command: x, inputs: dangling}", "a link that leads nowhere");
    desk_write(desk, "latin/caf\xe9", "");
    desk_refuse(desk, "{command: x, inputs: latin}", "is not UTF-8; rename the file");
    desk_write(desk, "broken/a\nb", "");
    desk_refuse(desk, "{command: x, inputs: broken}", "holds a control character");
    desk_write(desk, "cafe\u0301.txt", "");
    desk_refuse(desk, "{command: x, inputs: caf\u00e9.txt}", "stores its accents differently");
}

struct swapper {
    int folder;
    atomic_bool stop;
};

static void *swap_until_stopped(void *context)
{
    struct swapper *swapper = context;
    while (!swapper->stop)
        renameat2(swapper->folder, "data", swapper->folder, "other", RENAME_EXCHANGE);
    return NULL;
}

static void a_link_swapped_in_meanwhile_is_never_followed_out(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "data/file", "inside");
    desk_write(desk, "../elsewhere/file", "outside");
    desk_link(desk, "other", "../elsewhere");
    OWNED_FD int folder = open(desk->work, O_PATH | O_CLOEXEC);
    struct swapper swapper = {.folder = folder};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, swap_until_stopped, &swapper), 0);
    int accepted = 0, refused = 0, leaked = 0;
    for (int tries = 0; tries < 20000 && (accepted < 100 || refused < 100); tries++) {
        if (!desk_submit(desk, "{command: x, code: data/file}")) {
            refused++;
            continue;
        }
        accepted++;
        leaked += !same_text(json_text_at(desk_unpack(desk, &desk_job(desk, 0)->pack), "data/file"), "inside");
    }
    swapper.stop = true;
    pthread_join(thread, NULL);
    assert_true(accepted && refused);
    assert_int_equal(leaked, 0);
}

static void a_pack_too_large_for_the_policy_is_refused_unread(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "huge.bin", "");
    OWNED_MEMORY char *path = path_join(desk->work, "huge.bin");
    assert_int_equal(truncate(path, 500 * GIB), 0);
    desk_refuse(desk, "{command: x, inputs: huge.bin}", "at most the 4G that policy \"strict\" allows");
    desk_refuse(desk, "{command: x, stdin: {path: huge.bin}}", "max.memory");
}

static char *random_path(uint64_t *seed, size_t index)
{
    static const char *const pieces[] = {"a",
                                         " ",
                                         "\u00e9",
                                         "e\u0301",
                                         "\u65e5\u672c",
                                         "-",
                                         "[1]",
                                         "\\",
                                         "'",
                                         "\U0001f600",
                                         "a-name-that-is-too-long-for-ustar-",
                                         "d/"};
    struct buffer path = {0};
    buffer_add(&path, "tree/");
    for (uint32_t left = seeded_below(seed, 8); left; left--)
        buffer_add(&path, pieces[seeded_below(seed, COUNT_OF(pieces))]);
    buffer_printf(&path, "%zu", index);
    return buffer_take(&path);
}

static void packing_then_unpacking_is_the_identity(void **state)
{
    static const uint32_t sizes[] = {0, 1, 511, 512, 513, 4096, 70000, (1 << 20) + 1};
    struct desk *desk = *state;
    uint64_t seed = 2;
    OWNED(json) json_t *expected = json_object();
    int64_t footprint = 0;
    for (size_t i = 0; i < 120; i++) {
        OWNED_MEMORY char *name = random_path(&seed, i);
        size_t size = i < COUNT_OF(sizes) ? sizes[i] : seeded_below(&seed, 3000);
        OWNED_MEMORY char *data = xcalloc(size + 1, 1);
        for (size_t j = 0; j < size; j++)
            data[j] = (char)seeded_below(&seed, 256);
        scratch_write(desk->work, name, data, size);
        bool executable = seeded_below(&seed, 2);
        OWNED_MEMORY char *path = path_join(desk->work, name);
        assert_int_equal(chmod(path, executable ? 04750 : 0600), 0);
        OWNED_MEMORY char *key = xasprintf("%s%s", name, executable ? "*" : "");
        json_object_set_new(expected, key, json_stringn_nocheck(data, size));
        footprint += ((int64_t)size + 4095) / 4096 * 4096;
    }
    const struct job *job = desk_accept(desk, "{command: x, code: tree}");
    json_t *files = desk_unpack(desk, &job->pack), *content;
    const char *path;
    json_object_foreach (expected, path, content) {
        if (!json_equal(content, json_object_get(files, path)))
            fail_msg("%s came back different", path);
    }
    assert_int_equal(job->pack.file_count, json_object_size(expected));
    assert_int_equal(job->pack.footprint_bytes, footprint);
}

static void the_same_files_give_the_same_pack_whatever_their_times_and_modes(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "one/a", "1");
    desk_write(desk, "one/b", "2");
    desk_write(desk, "two/b", "2");
    desk_write(desk, "two/a", "1");
    OWNED_MEMORY char *path = path_join(desk->work, "two/a");
    assert_int_equal(chmod(path, 0400) || utimensat(AT_FDCWD, path, (struct timespec[2]){0}, 0), 0);
    struct digest first = desk_accept(desk, "{command: x, inputs: {path: one, as: d}}")->pack.sha256;
    assert_string_equal(desk_accept(desk, "{command: x, inputs: {path: two, as: d}}")->pack.sha256.hex, first.hex);
}

static void guardrails_redact_data_but_never_code(void **state)
{
    struct desk *desk = *state;
    desk_policy(desk, "guardrails: {secrets: redact}");
    const struct job *job = desk_accept(desk, "{script: " SECRET ", stdin: " SECRET
                                              ", inputs: {text: \"AK\\u200bIAQ3EGRT7LM2XW5ZPD\", as: a}}");
    json_t *files = desk_unpack(desk, &job->pack);
    assert_string_equal(json_text_at(files, "__script__.py"), SECRET);
    assert_null(strstr(json_text_at(files, "in/a"), "Q3EG"));
    assert_null(strstr(json_text_at(files, PACK_STDIN_PATH), "Q3EG"));
    OWNED(json) json_t *spec = spec_to_json(job->spec);
    OWNED_MEMORY char *stored = json_compact(spec);
    assert_null(strstr(stored, "Q3EG"));
    assert_null(job->rejection);
}

static void a_blocked_job_is_rejected_and_its_content_is_not_kept(void **state)
{
    struct desk *desk = *state;
    desk_policy(desk, "guardrails: {secrets: block}");
    desk_accept(desk, "{script: x, stdin: '${{ matrix.a }}Q3EGRT7LM2XW5ZPD', matrix: {a: [AKIA, harmless]}}");
    assert_contains(desk->job.rejection, "stdin");
    assert_packed(desk, &desk->job, "");
    assert_packed(desk, desk_job(desk, 1), "__script__.py " PACK_STDIN_PATH);
    assert_non_null(desk_accept(desk, "script: " SECRET)->rejection);
    assert_non_null(desk_accept(desk, "{command: x, stdin: {text: a, type: binary}}")->rejection);

    assert_contains(desk_accept(desk, "command: echo " SECRET)->rejection, "command");
    assert_strings(&desk->job.spec->command, "[blocked]");
    assert_contains(desk_accept(desk, "{command: x, env: {KEY: " SECRET "}}")->rejection, "env");
    assert_strings(&desk->job.spec->env, "");

    desk_policy(desk, "binary_inputs: refuse");
    desk_refuse(desk, "{command: x, stdin: {text: a, type: binary}}", "binary_inputs: refuse");
}

static void a_request_carries_bytes_descriptors_and_named_files(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "folder/a", "\033[1mkept");
    OWNED_MEMORY char *folder = path_join(desk->work, "folder");
    OWNED_MEMORY char *file = path_join(folder, "a");
    OWNED_FD int fd = open(file, O_RDONLY | O_CLOEXEC);
    struct attachment attachments[] = {
        {.role = ATTACH_CODE, .path = "/workspace/bin/run", .data = "#!", .size = 2, .executable = true},
        {.role = ATTACH_CODE, .file = folder},
        {.role = ATTACH_INPUT, .file = file},
        {.role = ATTACH_STDIN, .fd = fd},
    };
    struct request request = {.manifest = "{}", .attachments = attachments, .attachment_count = 4, .step = STEP_PUT};
    assert_ok(submission_add_request(desk_start(desk), &request, &desk->err), &desk->err);
    assert_packed(desk, desk_job(desk, 0), "bin/run* folder/a in/a " PACK_STDIN_PATH);
    assert_string_equal(json_text_at(desk->files, "folder/a"), "\033[1mkept");
    assert_string_equal(json_text_at(desk->files, PACK_STDIN_PATH), "kept");
    assert_true(desk->job.spec->has_stdin && desk->job.spec->step == STEP_PUT);

    attachments[0].path = "../etc/passwd";
    assert_false(submission_add_request(desk_start(desk), &request, &desk->err));
    request.manifest = "{\"limits\": {\"pids\": \"many\"}}";
    assert_false(submission_add_request(desk_start(desk), &request, &desk->err));
    assert_string_equal(desk->err.message, "pids: \"many\" is not a whole number");
}

static void gathered_inputs_are_checked_sanitised_and_added(void **state)
{
    struct desk *desk = *state;
    desk->envelope.policy = "standard";
    OWNED(spool) struct spool *spool = spool_new(desk->root);
    assert_true(spool_write(spool, "[\"a\u202e\"]", 8, &desk->err));
    struct gathered_file files[] = {{.input = 0, .blob = spool_cut(spool)}, {.input = 1, .path = "sub/b.txt"}};
    assert_true(spool_write(spool, "b", 1, &desk->err));
    files[1].blob = spool_cut(spool);
    OWNED_MEMORY char *manifest = xasprintf("{script: x, inputs: [{url: 'https://example.org/a.json', sha256: %s}, "
                                            "{from: 1, as: one}, {from: 2}]}",
                                            files[0].blob.sha256.hex);
    const struct job *job = desk_accept(desk, manifest);

    OWNED(gathering) struct gathering done = {0};
    assert_ok(gathering_run(desk->root, job->spec, job->policy, &job->pack, files, 2, NULL, &done, &desk->err),
              &desk->err);
    assert_packed(desk, &(struct job){.pack = done.pack}, "__script__.py in/a.json in/one/sub/b.txt");
    assert_string_equal(json_text_at(desk->files, "in/a.json"), "[\"a\"]");
    assert_non_null(json_object_get(desk->files, "in/2/"));
    assert_findings(&done.findings, "in/a.json:bidi_control");
    assert_false(done.spec->needs_gathering);

    OWNED(gathering) struct gathering failed = {0};
    files[0].blob = files[1].blob;
    assert_false(gathering_run(desk->root, job->spec, job->policy, &job->pack, files, 2, NULL, &failed, &desk->err));
    assert_contains(desk->err.message, "in/a.json: the content has sha256");
    desk_refuse(desk, "{script: x, inputs: [{from: 1, as: one}, {text: t, as: one/t}]}", "two things would be at");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DESK_TEST(code_keeps_its_place_and_inputs_go_by_base_name),
        DESK_TEST(no_path_leads_out_of_the_manifests_folder),
        DESK_TEST(a_manifest_without_a_folder_reads_only_allowed_paths),
        DESK_TEST(hidden_files_stay_out_unless_allowed_by_name),
        DESK_TEST(the_home_and_credentials_are_never_packed),
        DESK_TEST(only_regular_files_with_plain_names_are_packed),
        DESK_TEST(a_link_swapped_in_meanwhile_is_never_followed_out),
        DESK_TEST(a_pack_too_large_for_the_policy_is_refused_unread),
        DESK_TEST(packing_then_unpacking_is_the_identity),
        DESK_TEST(the_same_files_give_the_same_pack_whatever_their_times_and_modes),
        DESK_TEST(guardrails_redact_data_but_never_code),
        DESK_TEST(a_blocked_job_is_rejected_and_its_content_is_not_kept),
        DESK_TEST(a_request_carries_bytes_descriptors_and_named_files),
        DESK_TEST(gathered_inputs_are_checked_sanitised_and_added),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
