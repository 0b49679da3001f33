#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "batch/client/states.h"
#include "batch/command/command.h"
#include "jobs/base/exact_tar.h"
#include "jobs/base/units.h"
#include "jobs/manifest/shape.h"
#include "jobs/packing/state_tar.h"
#include "jobs/packing/tar_reader.h"

#define PUT_MAX_BYTES (16 * GIB)
#define PREFIX STATE_FOLDER "/"

static struct state_name named(const struct invocation *call)
{
    const char *scope = flag_text(call, "scope");
    return (struct state_name){scope ? scope : "", call->arguments.items[0]};
}

static bool run_ls(struct invocation *call, struct error *err)
{
    static const char *const columns[] = {"name",       "scope", "version", "job_id", "copy_of",
                                          "created_at", "size",  "files",   NULL};
    struct state_name which = {flag_text(call, "scope"), call->arguments.count ? call->arguments.items[0] : NULL};
    OWNED(records) struct records *records = records_new(call->format);
    records_columns(records, columns);
    return client_open(&call->client, err) && client_state_list(&call->caller, which, records_add_row, records, err) &&
           records_finish(records, err);
}

/* A state may hold links, so it is never unpacked over other files. */
static bool write_folder(const struct state_content *content, const char *folder, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    if (!make_folders(folder, 0777, err) || !folder_list(folder, &names, err))
        return false;
    if (names.count)
        return error_invalid(err, "%s is not empty; a state goes into a new or empty folder", folder);
    OWNED_FD int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot open %s", folder);
    OWNED(extraction) struct extraction extraction = {.folder_fd = fd, .prefix = PREFIX};
    OWNED(tar_reader) struct tar_reader reader = {.blob = content->tar};
    while (tar_reader_next(&reader))
        if (!extraction_add(&extraction, reader.tar, reader.entry, err))
            return false;
    return tar_reader_check(&reader, "the state", err) && extraction_finish(&extraction, err);
}

/* `path` is NULL for the only file. */
static bool print_file(const struct state_content *content, const char *path, struct error *err)
{
    OWNED(tar_reader) struct tar_reader reader = {.blob = content->tar};
    while (tar_reader_next(&reader)) {
        struct archive_entry *entry = reader.entry;
        if (path ? !same_text(archive_entry_pathname(entry) + strlen(PREFIX), path) : content->file_count != 1)
            continue;
        if (archive_entry_hardlink(entry))
            return print_file(content, archive_entry_hardlink(entry) + strlen(PREFIX), err);
        if (archive_entry_filetype(entry) == AE_IFREG)
            return tar_member_stream(reader.tar, sink_to_stdout, NULL, err);
    }
    if (!tar_reader_check(&reader, "the state", err))
        return false;
    return path ? error_as(err, CODE_NOT_FOUND, "the state has no regular file \"%s\"; -o DIR writes all that it has",
                           path)
                : error_invalid(err, "the state is not one file; name a file in it, or give -o DIR");
}

static bool run_get(struct invocation *call, struct error *err)
{
    const char *folder = flag_text(call, "output"), *path = call->arguments.items[1];
    if (folder && (path || !*folder))
        return error_invalid(err, "-o names a folder for the whole state; without it, one file goes to stdout");
    while (path && starts_with(path, "./"))
        path += 2;
    int64_t version = 0;
    OWNED(stash) struct stash stash = {0};
    struct state_content content;
    return flag_integer(call, "version", 1, INT64_MAX, &version, err) && client_open(&call->client, err) &&
           client_state_open(&call->caller, named(call), version, &stash, &content, err) &&
           (folder ? write_folder(&content, folder, err) : print_file(&content, path, err));
}

static bool print_version(const struct invocation *call, int64_t version, struct error *err)
{
    if (call->format == FORMAT_TEXT)
        return printf("%" PRId64 "\n", version) > 0 || error_errno(err, "cannot write to stdout");
    OWNED(json)
    json_t *record = json_pack("{sosI}", "name", json_lossy_text(named(call).name), "version", (json_int_t)version);
    return records_print(call->format, record, err);
}

/* A state is sent whole, hidden files too, and jobs read it. */
static bool check_holds_no_token(const char *path, const char *token_file, struct error *err)
{
    OWNED_MEMORY char *real = realpath(path, NULL);
    OWNED_MEMORY char *token = token_file ? realpath(token_file, NULL) : NULL;
    if (real && token && path_is_within(token, real))
        return error_as(err, CODE_NOT_PERMITTED, "%s holds your token, which no job may read; keep that elsewhere",
                        path);
    return true;
}

static bool run_put(struct invocation *call, struct error *err)
{
    struct state_name state = named(call);
    if (!job_name_check(state.name, err))
        return error_wrap(err, "the state's name");
    if (*state.scope && !job_name_check(state.scope, err))
        return error_wrap(err, "--scope");
    if (!check_holds_no_token(call->arguments.items[1], call->envelope.token_file, err))
        return false;
    OWNED(spool) struct spool *spool = spool_new(call->config->tmp_folder);
    struct state_intake intake = {.spool = spool, .limit_bytes = PUT_MAX_BYTES};
    int64_t version;
    return state_take_path(&intake, call->arguments.items[1], call->config->tmp_folder, err) &&
           client_open(&call->client, err) && client_state_put(&call->caller, state, &intake.content, &version, err) &&
           print_version(call, version, err);
}

static bool run_rollback(struct invocation *call, struct error *err)
{
    int64_t from = 0, version;
    if (call->arguments.items[1] && !integer_parse(call->arguments.items[1], 1, INT64_MAX, &from, err))
        return error_wrap(err, "the version");
    if (!client_open(&call->client, err) || !client_state_rollback(&call->caller, named(call), &from, &version, err))
        return false;
    notice("the latest version is now a copy of version %" PRId64, from);
    return print_version(call, version, err);
}

static bool run_rm(struct invocation *call, struct error *err)
{
    return client_open(&call->client, err) && client_state_remove(&call->caller, named(call), err);
}

/* clang-format off */
#define SCOPE_FLAG {"scope", 0, "NAME", "the scope of the state's jobs"}
/* clang-format on */

static const struct command subcommand_ls = {
    .name = "ls",
    .arguments = "[NAME]",
    .summary = "List the states, or the versions of one",
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){SCOPE_FLAG, {0}},
    .only_reads = true,
    .run = run_ls,
};

static const struct command subcommand_get = {
    .name = "get",
    .arguments = "NAME [PATH]",
    .summary = "Write one file of a state to stdout, or all of it into a folder",
    .least_arguments = 1,
    .most_arguments = 2,
    .flag_sets = FLAGS_SERVER,
    .flags = (const struct flag[]){{"output", 'o', "DIR", "write the state into this new or empty folder"},
                                   {"version", 0, "N", "take this version (default: the latest)"},
                                   SCOPE_FLAG,
                                   {0}},
    .only_reads = true,
    .run = run_get,
};

static const struct command subcommand_put = {
    .name = "put",
    .arguments = "NAME PATH",
    .summary = "Make a folder, or one file, the new version of a state",
    .description = "Prints the version. Nothing is sanitised or left out: hidden files and links are kept as they are.",
    .least_arguments = 2,
    .most_arguments = 2,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){SCOPE_FLAG, {0}},
    .run = run_put,
};

static const struct command subcommand_rollback = {
    .name = "rollback",
    .arguments = "NAME [VERSION]",
    .summary = "Go back to an earlier version of a state",
    .description = "A copy of that version becomes the latest version, so nothing is lost. With no VERSION, each call "
                   "goes back one more version.",
    .least_arguments = 1,
    .most_arguments = 2,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags = (const struct flag[]){SCOPE_FLAG, {0}},
    .run = run_rollback,
};

static const struct command subcommand_rm = {
    .name = "rm",
    .arguments = "NAME",
    .summary = "Remove every version of a state, so that its next job starts empty",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_SERVER,
    .flags = (const struct flag[]){SCOPE_FLAG, {0}},
    .run = run_rm,
};

const struct command command_state = {
    .name = "state",
    .group = GROUP_JOBS,
    .summary = "See and change the folders that jobs keep from run to run",
    .subcommands = (const struct command *const[]){&subcommand_ls, &subcommand_get, &subcommand_put,
                                                   &subcommand_rollback, &subcommand_rm, NULL},
};
