#include "batch/output/review.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "batch/output/record.h"
#include "batch/output/records.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "jobs/packing/tar_reader.h"
#include "store/blobs/content.h"
#include "store/results/results.h"

#define CODE_SHOWN_MAX MIB
#define INPUT_SHOWN_MAX (8 * KIB)
#define TOTAL_SHOWN_MAX (8 * MIB)

static const char *role_of(const char *path)
{
    if (path_is_within(path, PACK_CASES_FOLDER))
        return "case";
    return same_text(path, PACK_STDIN_PATH) ? "stdin" : starts_with(path, "in/") ? "input" : "code";
}

static json_t *read_member(struct archive *tar, struct archive_entry *entry, int64_t shown_max, bool whole)
{
    OWNED(buffer) struct buffer head = {0};
    struct sha256_ctx sha256;
    sha256_init(&sha256);
    char chunk[16 * 1024];
    la_ssize_t got;
    while ((got = archive_read_data(tar, chunk, sizeof(chunk))) > 0) {
        sink_to_sha256(&sha256, chunk, (size_t)got, NULL);
        buffer_append(&head, chunk, (size_t)min64(got, shown_max - (int64_t)head.size));
    }
    if (got < 0)
        return NULL;
    if (archive_entry_symlink(entry))
        buffer_printf(&head, "[a link to %s]", archive_entry_symlink(entry));
    const char *path = archive_entry_pathname(entry);
    int64_t size = archive_entry_size(entry);
    bool binary = !whole && memchr(buffer_text(&head), 0, (size_t)min64((int64_t)head.size, KIB));
    return json_pack("{sosssIsssosb}", "path", json_lossy_text(path), "role", role_of(path), "size", (json_int_t)size,
                     "sha256", digest_finish(&sha256).hex, "content",
                     json_lossy_string(binary ? NULL : buffer_text(&head), head.size), "cut",
                     binary || (int64_t)head.size < size);
}

static bool read_members(const struct pack *pack, bool whole, json_t *files, struct error *err)
{
    int64_t room_bytes = TOTAL_SHOWN_MAX;
    OWNED(tar_reader) struct tar_reader reader = {.blob = pack_joined(pack)};
    while (tar_reader_next(&reader)) {
        if (archive_entry_filetype(reader.entry) == AE_IFDIR)
            continue;
        const bool is_code = same_text(role_of(archive_entry_pathname(reader.entry)), "code");
        const int64_t shown_max = max64(min64(is_code ? CODE_SHOWN_MAX : INPUT_SHOWN_MAX, room_bytes), 0);
        json_t *file = read_member(reader.tar, reader.entry, whole ? INT64_MAX : shown_max, whole);
        if (!file)
            return error_as(err, CODE_DAMAGED, "cannot read its pack: the tar is cut short");
        json_array_append_new(files, file);
        room_bytes -= (int64_t)json_string_length(json_object_get(file, "content"));
    }
    return tar_reader_check(&reader, "its pack", err);
}

json_t *review_files(struct store *store, int64_t id, bool whole, struct error *err)
{
    OWNED(stash) struct stash stash = {0};
    struct pack pack;
    if (!store_job_pack(store, id, &stash, &pack, err))
        return NULL;
    OWNED(json) json_t *files = json_array();
    if (!read_members(&pack, whole, files, err)) {
        error_prefix(err, "job %" PRId64, id);
        return NULL;
    }
    return TAKE(files);
}

bool review_print_quoted(const char *text, size_t size, struct error *err)
{
    for (const char *end = text + size; text < end;) {
        const char *line_end = memchr(text, '\n', (size_t)(end - text));
        size_t length = (size_t)((line_end ? line_end : end) - text);
        OWNED(buffer) struct buffer line = {0};
        buffer_add(&line, length ? "  | " : "  |");
        text_append_inert(&line, text, length, true);
        buffer_add(&line, "\n");
        if (!sink_to_stdout(NULL, line.data, line.size, err))
            return false;
        text += length + (line_end != NULL);
    }
    return true;
}

static void add_fact(json_t *facts, const char *name, const json_t *value)
{
    OWNED(buffer) struct buffer text = {0};
    record_append_text(&text, value, false);
    if (text.size)
        json_array_append_new(facts, json_pack("[so]", name, json_lossy_text(text.data)));
}

/* As a manifest would give them: "timeout 1m, memory 512M". */
static json_t *limits_in_units(const struct limits *limits)
{
    OWNED(json) json_t *settings = limits_to_settings(limits);
    OWNED(buffer) struct buffer text = {0};
    for (const struct field *field = limits_shape.fields; field->name; field++) {
        const json_t *number = json_object_get(settings, field->name);
        OWNED_MEMORY char *value = number ? schema_number_text(field->shape, json_integer_value(number)) : NULL;
        if (value)
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "", field->name, value);
    }
    return json_string(buffer_text(&text));
}

json_t *review_access(struct store *store, int64_t id, struct error *err)
{
    OWNED(spec) struct spec *spec = NULL;
    OWNED(policy) struct policy *policy = NULL;
    if (!store_job_spec(store, id, &spec, &policy, err))
        return NULL;
    json_t *facts = json_array();
    if (!spec)
        return facts;
    OWNED(json) json_t *json = spec_to_json(spec);
    json_object_set_new(json, "limits", limits_in_units(&spec->limits));
    static const char *const keys[] = {
        "setup",   "compile",        "command", "env",           "runtime",        "image", "policy",    "limits",
        "retries", "preload",        "state",   "inputs",        "repos",          "step",  "step_path", "user",
        "workdir", "keep_processes", "network", "network_allow", "network_forward"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        add_fact(facts, keys[i], json_object_get(json, keys[i]));
    if (spec->network != NETWORK_NONE)
        add_fact(facts, "private ranges", json_object_get(json_object_get(policy->json, "network"), "private"));
    for (size_t i = 0; i < spec->services.count; i++) {
        const char *url =
            json_text_at(json_object_get(json_object_get(policy->json, "services"), spec->services.items[i]), "url");
        OWNED(json) json_t *text = json_sprintf("%s (%s)", spec->services.items[i], url ? url : "no URL");
        add_fact(facts, "service", text);
    }
    return facts;
}

static void print_fact(const json_t *fact)
{
    const char *text = json_string_value(json_array_get(fact, 1));
    OWNED(buffer) struct buffer inert = {0};
    text_append_inert(&inert, text, strlen(text), false);
    printf("  %-17s%s\n", json_string_value(json_array_get(fact, 0)), buffer_text(&inert));
}

static bool print_file(const json_t *file, struct error *err)
{
    const char *path = json_text_at(file, "path"), *content = json_text_at(file, "content");
    OWNED(buffer) struct buffer name = {0};
    text_append_inert(&name, path, strlen(path), false);
    printf("\n%s (%s, %" PRId64 " bytes, sha256 %s):\n", buffer_text(&name), json_text_at(file, "role"),
           json_integer_at(file, "size", 0), json_text_at(file, "sha256"));
    if (content && !review_print_quoted(content, strlen(content), err))
        return false;
    if (json_is_true(json_object_get(file, "cut")))
        printf("  NOT SHOWN: %s; --all shows every byte\n", content ? "the rest of this file" : "this file is binary");
    return true;
}

bool review_print(const json_t *files, const json_t *facts, struct error *err)
{
    if (json_array_size(facts))
        printf("\nWhat it runs, and its access:\n");
    for (size_t i = 0; i < json_array_size(facts); i++)
        print_fact(json_array_get(facts, i));
    for (size_t i = 0; i < json_array_size(files); i++) {
        if (!print_file(json_array_get(files, i), err))
            return false;
    }
    return true;
}
