#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "batch/command/command.h"
#include "batch/output/record.h"
#include "jobs/base/clock.h"
#include "jobs/git/apply.h"
#include "jobs/git/commit.h"
#include "jobs/git/patch.h"
#include "jobs/manifest/repository.h"

static const char *find_base(const json_t *job, int64_t id, struct error *err)
{
    const json_t *repository = repository_with_patch(json_object_get(json_object_get(job, "spec"), "repos"));
    const char *commit = json_text_at(repository, "commit");
    enum status status = STATUS_QUEUED;
    status_parse(json_text_at(job, "status"), &status);
    if (!status_is_final(status))
        error_invalid(err, "job %" PRId64 " has not finished; use `sandbatch wait` first", id);
    else if (status == STATUS_REJECTED)
        error_as(err, CODE_NOT_PERMITTED, "job %" PRId64 " was rejected, so its patch is not applied", id);
    else if (!repository)
        error_as(err, CODE_NOT_FOUND, "job %" PRId64 " has no patch; it needs to run with `patch: true` on a repo", id);
    else if (!commit && repository_is_url(json_text_at(repository, "repo")))
        error_as(err, CODE_NOT_FOUND, "job %" PRId64 " never ran; `sandbatch show` says why", id);
    else if (!commit || !git_is_object_id(commit))
        error_invalid(err, "job %" PRId64 "'s work tree was on no commit; use `sandbatch get` and `git apply`", id);
    else
        return commit;
    return NULL;
}

static bool read_patch(const struct caller *caller, int64_t id, int fd, struct error *err)
{
    OWNED(stored_artifacts) struct stored_artifacts artifacts = {0};
    if (!client_artifacts(caller, id, 0, &artifacts, err))
        return false;
    const struct stored_artifact *patch = artifact_at(&artifacts, PATCH_ARTIFACT);
    if (!patch)
        return error_as(err, CODE_NOT_FOUND, "job %" PRId64 " left no " PATCH_ARTIFACT "; `sandbatch show` says why",
                        id);
    if (!patch->size_bytes)
        return error_invalid(err, "job %" PRId64 " changed nothing, so there is no branch to make", id);
    return client_read_artifact(caller, patch, sink_to_fd, &fd, err);
}

static int64_t finished_ms(const json_t *job)
{
    OWNED(buffer) struct buffer text = {0};
    record_append_text(&text, json_object_get(job, "finished_at"), false);
    int64_t epoch_ms;
    return time_parse(buffer_text(&text), &epoch_ms) ? epoch_ms : 0;
}

static bool run(struct invocation *call, struct error *err)
{
    struct apply_request request = {.folder = flag_text(call, "repo"), .branch = flag_text(call, "branch")};
    if (!request.folder || !request.branch)
        return error_invalid(err, "say where the commit goes, with --repo DIR and --branch NAME");
    int64_t id;
    if (!invocation_id(call, call->arguments.items[0], &id, err))
        return false;
    OWNED(json) json_t *job = client_job(&call->caller, id, JOB_DETAILS, err);
    request.base = job ? find_base(job, id, err) : NULL;
    if (!request.base)
        return false;
    const char *tmp_folder = getenv("TMPDIR"); /* not the home's, as the store may be elsewhere or read-only */
    request.tmp_folder = tmp_folder && *tmp_folder == '/' ? tmp_folder : "/tmp";
    OWNED_FD int patch_fd = file_anonymous(request.tmp_folder, err);
    if (patch_fd < 0 || !read_patch(&call->caller, id, patch_fd, err))
        return false;

    OWNED(strings) struct strings allowed = {0};
    flag_list(call, "allow", &allowed);
    OWNED_MEMORY char *message = xasprintf("Apply the changes of %s\n\nMade by sandbatch job %" PRId64 " (%s).",
                                           json_text_at(job, "name"), id, json_text_at(job, "status"));
    request.patch_fd = patch_fd;
    request.message = flag_given(call, "message") ? flag_text(call, "message") : message;
    request.time_ms = finished_ms(job);
    request.allowed = &allowed;
    OWNED_MEMORY char *commit = git_apply(&request, err);
    if (!commit)
        return false;
    if (call->format == FORMAT_TEXT) {
        puts(commit);
        return true;
    }
    OWNED(json)
    json_t *record = json_pack("{sI so ss ss}", "id", (json_int_t)id, "branch", json_lossy_text(request.branch), "base",
                               request.base, "commit", commit);
    return records_print(call->format, record, err);
}

const struct command command_apply = {
    .name = "apply",
    .group = GROUP_RESULTS,
    .arguments = "ID --repo DIR --branch NAME",
    .summary = "make a git branch from a job's changes.patch",
    .description =
        "The branch gets one commit, on top of the commit that the job started from. The new commit's id is printed. "
        "No "
        "work tree or other branch is touched, no hook or filter runs, and nothing is pushed. A patch that changes "
        "files which run code elsewhere, such as .github/ or .gitmodules, is refused unless --allow names "
        "those paths.",
    .least_arguments = 1,
    .most_arguments = 1,
    .flag_sets = FLAGS_RECORDS | FLAGS_SERVER,
    .flags =
        (const struct flag[]){
            {"repo", 0, "DIR", "a work tree or a bare repository that has the job's commit"},
            {"branch", 'b', "NAME", "the branch to make"},
            {"message", 'm', "TEXT", "the commit's message (default: it names the job)"},
            {"allow", 0, "PATH", "let the patch change this file, or anything in this folder; may be repeated"},
            {0},
        },
    .only_reads = true,
    .run = run,
};
