/* The server's parts that need no socket: its description, its addresses, and uploads. */
#include "tests/unit/support/unit.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>
#include <stdio.h>

#include "batch/http/limits.h"
#include "batch/http/listener.h"
#include "batch/input/upload.h"
#include "batch/serve/serve.h"
#include "jobs/base/embedded.h"

EMBEDDED(openapi_json)

/* Such as "get /v1/jobs ?limit ?name", with " (open)" if it needs no token. */
static void add_line(struct strings *lines, const char *method, const char *path, struct strings *arguments, bool open)
{
    strings_sort(arguments);
    OWNED_MEMORY char *list = strings_join(arguments, " ?");
    strings_addf(lines, "%s %s%s%s%s", method, path, *list ? " ?" : "", list, open ? " (open)" : "");
    for (char *letter = lines->items[lines->count - 1]; *letter != ' '; letter++)
        *letter = (char)tolower(*letter);
}

static void list_described(const json_t *api, struct strings *lines)
{
    const json_t *shared = json_object_get(json_object_get(api, "components"), "parameters");
    const char *path, *method;
    json_t *methods, *operation, *parameter;
    json_object_foreach (json_object_get(api, "paths"), path, methods) {
        json_object_foreach (methods, method, operation) {
            OWNED(strings) struct strings arguments = {0};
            size_t i;
            json_array_foreach (json_object_get(operation, "parameters"), i, parameter) {
                const char *reference = json_text_at(parameter, "$ref");
                const json_t *whole = reference ? json_object_get(shared, strrchr(reference, '/') + 1) : parameter;
                assert_non_null(whole);
                if (same_text(json_text_at(whole, "in"), "query"))
                    strings_add(&arguments, json_text_at(whole, "name"));
            }
            add_line(lines, method, path, &arguments, json_object_get(operation, "security") != NULL);
        }
    }
}

static void openapi_describes_exactly_the_routes(void **state)
{
    (void)state;
    OWNED(json) json_t *api = json_loads(embedded_openapi_json, JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(api);
    OWNED(strings) struct strings described = {0}, served = {0};
    list_described(api, &described);
    for (const struct route *route = routes; route->method; route++) {
        OWNED(strings) struct strings arguments = {0};
        for (const struct flag *flag = route->arguments; flag && flag->name; flag++)
            strings_add(&arguments, flag->name);
        if (!starts_with(route->path, "/page/")) /* the page's own, which promise nothing */
            add_line(&served, route->method, route->path, &arguments, route->access == FOR_ANYONE);
    }
    for (size_t i = 0; i < served.count; i++)
        if (!strings_contain(&described, served.items[i]))
            fail_msg("openapi.json lacks: %s", served.items[i]);
    assert_int_equal(described.count, served.count);
}

/* Nothing is sent: a connection is made only at the first request. */
static void a_token_goes_in_the_clear_only_over_loopback(void **state)
{
    (void)state;
    static const struct {
        const char *url;
        bool taken;
    } cases[] = {
        {"http://127.0.0.1:8080", true},      {"http://localhost/prefix/", true},
        {"http://[::1]:8080", true},          {"unix:/run/a.sock", true},
        {"https://batch.example", true},      {"http://batch.example", false},
        {"http://192.0.2.1", false},          {"http://localhost.example", false},
        {"http://127.0.0.1.example", false},  {"http://127.0.0.1@batch.example", false},
        {"http://[::ffff:192.0.2.1]", false}, {"http://[64:ff9b::127.0.0.1]", false},
        {"batch.example:8080", false},        {"ftp://localhost", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct remote_connection *connection =
            remote_connect(&(struct remote_settings){cases[i].url, "token", NULL}, &err);
        if ((connection != NULL) != cases[i].taken)
            fail_msg("%s is %s", cases[i].url, connection ? "taken" : err.message);
        remote_disconnect(connection);
    }
}

static void only_loopback_and_unix_sockets_are_local(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"127.0.0.1:8080", "127.0.0.1:8080 local"},
        {"127.9.9.9:1", "127.9.9.9:1 local"},
        {"localhost:0", "127.0.0.1:0 local"},
        {"[::1]:65535", "[::1]:65535 local"},
        {"unix:a/b", "unix:a/b local"},
        {"0.0.0.0:80", "0.0.0.0:80"},
        {"192.0.2.127:80", "192.0.2.127:80"},
        {"[::]:80", "[::]:80"},
        {"[::ffff:192.0.2.1]:80", "[::ffff:192.0.2.1]:80"},
        {":80", "invalid"},
        {"80", "invalid"},
        {"::1:80", "invalid"},
        {"[:80", "invalid"},
        {"127.0.0.1:65536", "invalid"},
        {"example.org:80", "invalid"},
        {"unix:", "invalid"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct listen_address address;
        struct error err;
        const bool parsed = listen_address_parse(cases[i][0], &address, &err);
        OWNED_MEMORY char *text = parsed ? listen_address_text(&address) : xstrdup(error_name(&err));
        OWNED_MEMORY char *seen = xasprintf("%s%s", text, parsed && address.local ? " local" : "");
        assert_string_equal(seen, cases[i][1]);
    }
}

static la_ssize_t append_bytes(struct archive *tar, void *buffer, const void *data, size_t size)
{
    (void)tar;
    buffer_append(buffer, data, size);
    return (la_ssize_t)size;
}

/* A member is "f NAME", "d NAME", "p NAME" (a FIFO), "s NAME TARGET", "h NAME TARGET", or "z NAME" (a huge hole). */
static void write_member(struct archive *tar, const char *member)
{
    char kind, name[512], target[64] = "";
    sscanf(member, "%c %511s %63s", &kind, name, target);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, kind == 'd' ? AE_IFDIR : kind == 's' ? AE_IFLNK : kind == 'p' ? AE_IFIFO : AE_IFREG);
    archive_entry_set_size(entry, kind == 'z' ? UPLOAD_BYTES_MAX + 1 : kind == 'f');
    if (kind == 'z')
        archive_entry_sparse_add_entry(entry, 0, 1);
    if (*target)
        (kind == 's' ? archive_entry_copy_symlink : archive_entry_copy_hardlink)(entry, target);
    assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
    archive_write_data(tar, "x", 1);
    archive_entry_free(entry);
}

/* The members are written `times` over, and the last `cut_bytes` are lost. */
static void expect_upload(const char *folder, const char *const *members, int times, size_t cut_bytes, const char *said)
{
    OWNED(buffer) struct buffer bytes = {0};
    struct archive *tar = archive_write_new();
    archive_write_set_format_pax_restricted(tar);
    archive_write_set_bytes_in_last_block(tar, 1);
    archive_write_open(tar, &bytes, NULL, append_bytes, NULL);
    for (int i = 0; i < times; i++)
        for (const char *const *member = members; *member; member++)
            write_member(tar, *member);
    archive_write_free(tar);

    struct error err;
    struct upload upload = {0};
    assert_true(upload_is_tar(bytes.data, bytes.size));
    const bool taken = upload_unpack(&upload, folder, bytes.data, bytes.size - cut_bytes, &err);
    assert_contains(taken ? buffer_text(&upload.manifest) : err.message, said);
    assert_int_equal(taken, same_text(said, "x"));
    assert_true(taken || err.kind == ERROR_INVALID);
    upload_cleanup(&upload);
    OWNED(strings) struct strings left = {0};
    assert_ok(folder_list(folder, &left, &err), &err);
    assert_int_equal(left.count, 0);
}

#define MEMBERS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void an_upload_holds_only_files_and_folders_below_its_top(void **state)
{
    expect_upload(*state, MEMBERS("d ./", "f ./job.yaml", "f a/b/c", "d a/"), 2, 0, "x");
    expect_upload(*state, MEMBERS("f ._project", "f project/job.yaml"), 1, 0, "x");
    expect_upload(*state, MEMBERS("f a/job.yaml", "f b/job.yaml"), 1, 0, "no job.yaml");
    expect_upload(*state, MEMBERS("d job.yaml"), 1, 0, "no job.yaml");
    expect_upload(*state, MEMBERS("f job.yaml", "f ../beside"), 1, 0, "must be relative");
    expect_upload(*state, MEMBERS("f job.yaml", "f a/../../beside"), 1, 0, "must be relative");
    OWNED_MEMORY char *absolute = xasprintf("f %s/beside", (const char *)*state);
    expect_upload(*state, MEMBERS("f job.yaml", absolute), 1, 0, "must be relative");
    expect_upload(*state, MEMBERS("s up ..", "f up/beside"), 1, 0, "is a link");
    expect_upload(*state, MEMBERS("f a", "h job.yaml a"), 1, 0, "is a link");
    expect_upload(*state, MEMBERS("p job.yaml"), 1, 0, "special file");
    expect_upload(*state, MEMBERS("f a", "f a/b"), 1, 0, "cannot unpack");
    expect_upload(*state, MEMBERS("f job.yaml", "f data"), 1, 1024 + 512, "truncated");
    expect_upload(*state, MEMBERS("f job.yaml", "z hole"), 1, 0, "limit of 256M");
    expect_upload(*state, MEMBERS("d a"), UPLOAD_MEMBERS_MAX + 1, 0, "limit of 10000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_goes_in_the_clear_only_over_loopback),
        cmocka_unit_test(openapi_describes_exactly_the_routes),
        cmocka_unit_test(only_loopback_and_unix_sockets_are_local),
        cmocka_unit_test_setup_teardown(an_upload_holds_only_files_and_folders_below_its_top, scratch_setup,
                                        scratch_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
