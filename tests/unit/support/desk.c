#include "tests/unit/support/desk.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <unistd.h>

int desk_setup(void **state)
{
    if (scratch_setup(state) != 0)
        return -1;
    struct desk *desk = xcalloc(1, sizeof(*desk));
    desk->root = *state;
    desk->work = path_join(desk->root, "work");
    *state = desk;
    return make_folders(desk->work, 0700, &desk->err) && desk_configure(desk, "") ? 0 : -1;
}

int desk_teardown(void **state)
{
    OWNED_MEMORY struct desk *desk = *state;
    job_cleanup(&desk->job);
    submission_free(desk->submission);
    json_decref(desk->files);
    strings_cleanup(&desk->envelope.allow_paths);
    config_free(desk->config);
    free(desk->work);
    *state = desk->root;
    return scratch_teardown(state);
}

void desk_write(struct desk *desk, const char *name, const char *text)
{
    scratch_write(desk->work, name, text, strlen(text));
}

void desk_link(struct desk *desk, const char *name, const char *target)
{
    OWNED_MEMORY char *path = path_join(desk->work, name);
    assert_int_equal(symlink(target, path), 0);
}

void desk_policy(struct desk *desk, const char *text)
{
    desk_write(desk, "../home/policies/own.yaml", text);
    desk->envelope.policy = "own";
}

bool desk_configure(struct desk *desk, const char *text)
{
    desk_write(desk, "../home/config.yaml", text);
    OWNED_MEMORY char *home = path_join(desk->root, "home");
    config_free(desk->config);
    desk->envelope.config = desk->config = config_load(home, &desk->err);
    return desk->config != NULL;
}

struct submission *desk_start(struct desk *desk)
{
    submission_free(desk->submission);
    return desk->submission = submission_new(&desk->envelope);
}

bool desk_submit(struct desk *desk, const char *manifest)
{
    return submission_add_text(desk_start(desk), "job.yaml", desk->work, manifest, strlen(manifest), &desk->err) &&
           submission_finish(desk->submission, &desk->err);
}

const struct job *desk_job(struct desk *desk, size_t index)
{
    assert_true(index < submission_count(desk->submission));
    job_cleanup(&desk->job);
    desk->job = submission_job(desk->submission, index);
    return &desk->job;
}

const struct job *desk_accept(struct desk *desk, const char *manifest)
{
    assert_ok(desk_submit(desk, manifest), &desk->err);
    return desk_job(desk, 0);
}

void desk_refuse(struct desk *desk, const char *manifest, const char *part)
{
    if (desk_submit(desk, manifest))
        fail_msg("accepted: %.300s", manifest);
    assert_contains(desk->err.message, part);
    assert_int_equal(desk->err.kind, ERROR_INVALID);
}

json_t *desk_unpack(struct desk *desk, const struct pack *pack)
{
    OWNED(buffer) struct buffer tar = {0};
    assert_ok(pack_stream(pack, sink_to_buffer, &tar, &desk->err), &desk->err);
    assert_string_equal(digest_of(tar.data, tar.size).hex, pack->sha256.hex);

    json_decref(desk->files);
    desk->files = json_object();
    struct archive *archive = archive_read_new();
    archive_read_support_format_tar(archive);
    assert_int_equal(archive_read_open_memory(archive, tar.data, tar.size), ARCHIVE_OK);
    struct archive_entry *entry;
    for (int result; (result = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;) {
        assert_true(result >= ARCHIVE_WARN); /* in the C locale it warns of a UTF-8 name, and keeps the bytes */
        size_t size = (size_t)archive_entry_size(entry);
        OWNED_MEMORY char *content = xcalloc(size + 1, 1);
        assert_int_equal(archive_read_data(archive, content, size), size);
        assert_int_equal(archive_entry_uid(entry), 1000);
        bool executable = archive_entry_mode(entry) == (AE_IFREG | 0755);
        OWNED_MEMORY char *path = xasprintf("%s%s", archive_entry_pathname(entry), executable ? "*" : "");
        json_object_set_new(desk->files, path, json_stringn_nocheck(content, size));
    }
    archive_read_free(archive);
    return desk->files;
}

void assert_packed(struct desk *desk, const struct job *job, const char *paths)
{
    OWNED(strings) struct strings found = {0};
    json_t *files = desk_unpack(desk, &job->pack), *content;
    const char *path;
    json_object_foreach (files, path, content) {
        if (!ends_with(path, "/"))
            strings_add(&found, path);
    }
    assert_int_equal(found.count, job->pack.file_count);
    OWNED_MEMORY char *joined = strings_join(&found, " ");
    assert_string_equal(joined, paths);
}

void assert_findings(const struct findings *findings, const char *expected)
{
    OWNED(buffer) struct buffer found = {0};
    for (size_t i = 0; i < findings->count; i++)
        buffer_printf(&found, "%s%s:%s", i ? " " : "", findings->items[i].source, findings->items[i].kind);
    assert_string_equal(buffer_text(&found), expected);
}

void assert_strings(const struct strings *list, const char *joined_with_bars)
{
    OWNED_MEMORY char *joined = strings_join(list, "|");
    assert_string_equal(joined, joined_with_bars);
}

uint32_t seeded_below(uint64_t *state, uint32_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33) % bound;
}
