/* A manifest's `setup`: what the job that builds it is given, and when the queue builds it. */
#include "tests/unit/support/desk.h"
#include "tests/unit/support/queue.h"

#include "jobs/manifest/script_metadata.h"
#include "store/queue/setups.h"
#include "store/upkeep/upkeep.h"

#define JOB "command: [true]\n"
#define USER JOB "setup: {run: make}\n"
#define USES "SELECT job_id, setup_id FROM job_setups ORDER BY job_id"

static struct error err;

static void a_script_says_what_it_needs(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"print(1)\n", "none"},
        {"# /// script\n# ///\n", "[]"},
        {"# /// script\n# dependencies = [\"a<3\", 'b']\n# ///", "[\"a<3\",\"b\"]"},
        {"\xef\xbb\xbf# /// script\r\n# requires-python = \">=3\" # ]\r\n#\r\n# \"dependencies\"=[ # why\r\n"
         "#  \"a; os_name == \\\"posix\\\"\", # 'b'\r\n# ]\r\n# ///\r\n",
         "[\"a; os_name == \\\"posix\\\"\"]"},
        {"# /// script\n# note = '''\n# ///\n# dependencies = ['x']\n# '''\n# dependencies = ['a']\n# ///\n",
         "[\"a\"]"},
        {"# /// script\n# [tool.x]\n# dependencies = ['x']\n# ///\n", "[]"},
        {"# /// script\n# dependencies = ['a']\nimport a\n", "has no end"},
        {"# /// script\n# dependencies = [a]\n# ///\n", "cannot be read at \"dependencies = [a]\""},
        {"# /// script\n# dependencies = ['a' 'b']\n# ///\n", "cannot be read"},
        {"# /// script\n# requires-python = 3.9\n# ///\n", "cannot be read at \"requires-python"},
        {"# /// script\n# [tool.uv]\n# exclude-newer = '2025-01-01'\n# ///\n", "[]"},
        {"# /// script\n# [tool.uv.sources]\n# a = {path = '../a'}\n# ///\n", "[tool.uv.sources] is for uv"},
        {"# /// script\n# [ tool . \"uv\" ]\n# sources.a.git = 'x'\n# ///\n", "[tool.uv.sources]"},
        {"# /// script\n# tool.uv = {sources = {a = {path = 'a'}}}\n# ///\n", "[tool.uv.sources]"},
        {"# /// script\n# [[tool.uv.index]]\n# url = 'https://example.org'\n# ///\n", "[tool.uv.index]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(json) json_t *found = NULL;
        bool read = script_metadata_read(cases[i][0], &found, &err);
        OWNED_MEMORY char *text = found ? json_compact(json_object_get(found, "pip")) : xstrdup("none");
        if (read)
            assert_string_equal(text, cases[i][1]);
        else
            assert_contains(err.message, cases[i][1]);
    }
}

static void the_build_gets_its_own_files_and_nothing_of_the_job(void **state)
{
    struct desk *desk = *state;
    static const char *const files[] = {"a.whl", "found/b.whl", "more/c.whl", "vendor/Makefile", "data.txt", "main.py"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        desk_write(desk, files[i], "x");
    desk_write(desk, "requirements.txt", "# ./main.py\n./a.whl ; os_name == 'posix'\n.\n-r sub/base.txt\n");
    desk_write(desk, "sub/base.txt", "--find-links=found\nb==1 \\\n  --hash=sha256:00\n");
    desk_policy(desk, "services: {llm: {url: 'https://example.org'}}\nsetup: {limits: {timeout: 1h}}");
    const struct job *job =
        desk_accept(desk, JOB "code: [main.py]\ninputs: [data.txt]\nenv: {A: b}\nservices: [llm]\n"
                              "setup: {pip: [requirements.txt, more/*.whl], files: vendor, run: make}");
    OWNED(job) struct job build = submission_setup(desk->submission, job, 0);
    assert_packed(desk, &build,
                  "__script__.sh requirements.txt a.whl sub/base.txt found/b.whl more/c.whl vendor/Makefile");
    assert_int_equal(build.spec->env.count + build.spec->services.count, 0);
    assert_int_equal(build.spec->network, NETWORK_NONE);
    assert_int_equal(build.spec->limits.timeout_ms, HOUR_MS);
}

static void assert_build_has(struct desk *desk, const char *manifest, const char *paths)
{
    const struct job *job = desk_accept(desk, manifest);
    assert_non_null(job->spec->setup);
    OWNED(job) struct job build = submission_setup(desk->submission, job, 0);
    assert_packed(desk, &build, paths);
}

static void a_folder_comes_without_the_inputs_in_it(void **state)
{
    struct desk *desk = *state;
    static const char *const files[] = {"p/setup.py", "p/a.csv", "p/data/b", "p/1.row", "p/2.row", "p/fed", "p/both"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        desk_write(desk, files[i], "x");
    assert_build_has(desk,
                     JOB "matrix: {n: [1, 2]}\ninputs: [p/*.csv, p/data, 'p/${{ matrix.n }}.row', p/both]\n"
                         "stdin: {path: p/fed}\nsetup: {pip: ./p, files: p/both, run: make}",
                     "__script__.sh p/setup.py p/both");
}

static void files_are_told_from_packages_as_people_name_them(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "a.tgz", "x");
    desk_write(desk, "b.zip", "x");
    desk_write(desk, "requirements.in", "b.zip\n");
    desk_write(desk, "app/main.py", "# /// script\n# dependencies = ['httpx']\n# ///\n");
    assert_build_has(desk, JOB "setup: {pip: requirements.in, npm: 'file:a.tgz'}",
                     "__script__.sh requirements.in b.zip a.tgz");
    desk_refuse(desk, JOB "setup: {npm: lodash.zip}", "\"lodash.zip\" comes from an index");
    desk_refuse(desk, "command: cd app && python3 main.py\ncode: app\nsetup: auto", "\"httpx\" comes from an index");
    desk_refuse(desk, "command: python3 /workspace/app/main.py\ncode: app\nsetup: auto", "\"httpx\" comes from");
}

static void a_lock_file_is_never_looked_up_as_a_package(void **state)
{
    struct desk *desk = *state;
    static const char *const cases[][2] = {
        {"npm", "yarn.lock"},         {"npm", "./yarn.lock"},
        {"npm", "pnpm-lock.yaml"},    {"npm", "bun.lockb"},
        {"npm", "deps.json"},         {"npm", "requirements.txt"},
        {"npm", "package-lock.json"}, {"npm", "npm-shrinkwrap.json"},
        {"pip", "pylock.toml"},       {"pip", "pylock.dev.toml"},
        {"pip", "uv.lock"},           {"pip", "poetry.lock"},
        {"pip", "Pipfile"},           {"pip", "Pipfile.lock"},
        {"pip", "environment.yml"},   {"pip", "setup.cfg"},
    };
    desk_policy(desk, "extends: standard");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        desk_write(desk, cases[i][1], "x");
        OWNED_MEMORY char *manifest = xasprintf(JOB "setup: {%s: %s}", cases[i][0], cases[i][1]);
        desk_refuse(desk, manifest, "is not a package");
    }
    assert_build_has(desk, JOB "setup: {pip: [ruamel.yaml, discord.py], npm: [chart.js, async-lock]}", "__script__.sh");
}

static void only_the_build_has_the_hosts_that_the_policy_gives(void **state)
{
    struct desk *desk = *state;
    static const char *const cases[][2] = {
        {"extends: standard", "*:*"},
        {"extends: standard\nnetwork: {allow: [example.org]}", "example.org"},
        {"extends: standard\nsetup: {allow: [], pip_index: 'https://pip.example.org/simple'}", "pip.example.org:443"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        desk_policy(desk, cases[i][0]);
        const struct job *job =
            desk_accept(desk, "setup: auto\nscript: |\n  # /// script\n  # dependencies = ['a']\n  # ///\n");
        OWNED(job) struct job build = submission_setup(desk->submission, job, 0);
        assert_int_equal(job->spec->network, NETWORK_NONE);
        assert_strings(&build.spec->network_allow, cases[i][1]);
    }
}

static void a_bad_recipe_is_refused_with_its_remedy(void **state)
{
    struct desk *desk = *state;
    desk_write(desk, "requirements.txt", "httpx==1\n");
    desk_write(desk, "loop.txt", "-r loop.txt\n");
    desk_write(desk, "package.json", "{\"dependencies\": {\"lodash\": \"4\"}}");
    desk_refuse(desk, JOB "setup: {pip: [httpx]}", "job.yaml:2:8: policy \"strict\" gives a set-up only local files");
    desk_refuse(desk, JOB "code: [.]\nsetup: auto", "\"httpx==1\" comes from an index; use --policy standard");
    desk_refuse(desk, JOB "setup: {npm: package.json}", "\"lodash\" comes from an index");
    desk_refuse(desk, JOB "setup: {pip: [numpy>=1,<2]}", "quote a requirement that has a comma");
    desk_refuse(desk, JOB "setup: {pip: [--index-url=x]}", "is an option");
    desk_refuse(desk, JOB "setup: {pip: [./absent.whl]}", "absent.whl");
    desk_refuse(desk, JOB "setup: {pip: loop.txt}", "does loop.txt include itself?");
    desk_refuse(desk, JOB "setup: {files: [loop.txt]}", "`files` are for `run`");
    const struct job *job = desk_accept(desk, JOB "setup: auto");
    assert_null(job->spec->setup);
    assert_findings(&job->findings, "setup:empty");
}

static char *image_is(const struct config *config, const struct spec *spec)
{
    (void)spec;
    return xstrdup(config->home);
}

static void it_is_built_once_for_each_scope_recipe_and_image(void **state)
{
    struct queue *queue = *state;
    assert_int_equal(queue_submit(queue, USER "matrix: {n: {range: [1, 49]}}"), 2);
    queue_submit(queue, USER "env: {A: b}\nlimits: {memory: 1G}\n");
    OWNED(claim) struct claim *build = queue_claim(queue);
    assert_true(build->spec->builds_setup);
    assert_null(queue_claim(queue));
    assert_sql(queue, "SELECT id, jobs FROM setups", "1|50");

    assert_ok(queue_try_submit(queue, USER, &(struct submit_options){.scope = "other"}, NULL, &err), &err);
    queue_submit(queue, JOB "setup: {run: make all}\n");
    queue_submit(queue, USER "policy: online\n");
    for (const char *version = "1\0001\0002\0"; *version; version += 2) {
        const struct submit_options options = {.images = {image_is, &(struct config){.home = (char *)version}}};
        assert_ok(queue_try_submit(queue, USER "image: mine\n", &options, NULL, &err), &err);
    }
    assert_sql(queue, "SELECT jobs FROM setups ORDER BY id", "50 1 1 1 2 1");
}

static void a_matrix_may_name_the_set_up_and_share_a_key(void **state)
{
    struct queue *queue = *state;
    for (int i = 0; i < 2; i++)
        queue_submit(queue, JOB "key: k\nsetup: {run: 'make ${{ matrix.v }}'}\nmatrix: {n: [1, 2], v: [a, b]}");
    assert_sql(queue, USES, "2|1 4|3 5|1 6|3");
}

static void a_failed_build_ends_its_jobs_and_is_tried_again(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, "name: a\n" USER "---\n" JOB "needs: [a]\n");
    queue_run(queue, STATUS_TIMEOUT);
    assert_sql(queue, "SELECT status, reason_code FROM results WHERE id > 1",
               "skipped|setup_failed skipped|need_failed");
    OWNED(ids) struct ids again = {0};
    assert_ok(store_retry(queue->store, &(struct ids){(int64_t[]){2}, 1}, DERIVE_RETRY, NULL, &again, &err), &err);
    queue_submit(queue, USER);
    assert_sql(queue, USES, "2|1 4|5 6|5");
    assert_int_equal(queue_run(queue, STATUS_FAILED), 5);
    assert_int_equal(queue_submit(queue, USER), 8);
}

static void two_failed_builds_of_one_recipe_are_retried_as_one(void **state)
{
    struct queue *queue = *state;
    for (int i = 0; i < 2; i++) {
        queue_submit(queue, USER);
        queue_run(queue, STATUS_FAILED);
    }
    OWNED(ids) struct ids failed = ids_range(1, 4);
    OWNED(ids) struct ids again = {0};
    assert_ok(store_drop_replaced_setups(queue->store, &failed, &err), &err);
    assert_ok(store_retry(queue->store, &failed, DERIVE_RETRY, NULL, &again, &err), &err);
    assert_sql(queue, USES, "2|1 4|3 5|6 7|6");
    assert_sql(queue, "SELECT id FROM setups WHERE status = 'queued'", "6");
}

static void a_dry_run_counts_the_set_ups_that_gc_removes(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, USER "---\n" JOB "setup: {run: other}\n");
    for (int i = 0; i < 4; i++)
        queue_run(queue, STATUS_SUCCEEDED);
    queue_submit(queue, USER); /* which keeps the first */
    struct gc_report dry, real;
    assert_ok(store_gc(queue->store, &(struct retention){-1, 0, .dry_run = true}, &dry, &err), &err);
    assert_ok(store_gc(queue->store, &(struct retention){-1, 0, .dry_run = false}, &real, &err), &err);
    assert_int_equal(real.jobs, 3);
    assert_int_equal(dry.jobs, 3);
}

static void removing_the_newest_does_not_bring_back_an_older_one(void **state)
{
    struct queue *queue = *state;
    OWNED(ids) struct ids refreshed = {0};
    queue_submit(queue, USER);
    queue_run(queue, STATUS_SUCCEEDED);
    queue_run(queue, STATUS_SUCCEEDED);
    assert_ok(store_retry(queue->store, &(struct ids){(int64_t[]){1}, 1}, DERIVE_RETRY, NULL, &refreshed, &err), &err);
    assert_int_equal(queue_run(queue, STATUS_SUCCEEDED), 3);
    assert_ok(store_setups_remove(queue->store, &refreshed, &err), &err);
    queue_submit(queue, USER);
    assert_sql(queue, USES, "2|1 5|4");
}

static void a_build_is_cancelled_with_its_last_job_and_removed_only_when_idle(void **state)
{
    struct queue *queue = *state;
    queue_submit(queue, USER "matrix: {n: [1, 2]}");
    assert_false(store_setups_remove(queue->store, &(struct ids){(int64_t[]){1}, 1}, &err));
    assert_contains(err.message, "set-up 1 is in use");
    assert_false(store_setups_remove(queue->store, &(struct ids){(int64_t[]){2}, 1}, &err));
    assert_contains(err.message, "job 2 is not a set-up");
    for (int64_t id = 2; id <= 3; id++) {
        assert_ok(store_cancel(queue->store, &(struct ids){&id, 1}, "why", &err), &err);
        assert_sql(queue, "SELECT status FROM setups", id == 2 ? "queued" : "cancelled");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_script_says_what_it_needs),
        DESK_TEST(the_build_gets_its_own_files_and_nothing_of_the_job),
        DESK_TEST(a_folder_comes_without_the_inputs_in_it),
        DESK_TEST(files_are_told_from_packages_as_people_name_them),
        DESK_TEST(a_lock_file_is_never_looked_up_as_a_package),
        DESK_TEST(only_the_build_has_the_hosts_that_the_policy_gives),
        DESK_TEST(a_bad_recipe_is_refused_with_its_remedy),
        QUEUE_TEST(it_is_built_once_for_each_scope_recipe_and_image),
        QUEUE_TEST(a_matrix_may_name_the_set_up_and_share_a_key),
        QUEUE_TEST(a_failed_build_ends_its_jobs_and_is_tried_again),
        QUEUE_TEST(two_failed_builds_of_one_recipe_are_retried_as_one),
        QUEUE_TEST(a_dry_run_counts_the_set_ups_that_gc_removes),
        QUEUE_TEST(removing_the_newest_does_not_bring_back_an_older_one),
        QUEUE_TEST(a_build_is_cancelled_with_its_last_job_and_removed_only_when_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
