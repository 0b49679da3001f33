#include "batch/worker/schedule_manifest.h"

#include <sys/stat.h>

#include "batch/input/upload.h"
#include "batch/output/notice.h"
#include "jobs/base/files.h"
#include "jobs/manifest/shape.h"

static char *envelope_text(const struct envelope *envelope, struct error *err)
{
    OWNED(json) json_t *paths = json_array();
    for (size_t i = 0; i < envelope->allow_paths.count; i++) {
        OWNED_MEMORY char *path = path_absolute(envelope->allow_paths.items[i], err);
        if (!path)
            return NULL;
        json_array_append_new(paths, json_lossy_text(path));
    }
    OWNED(json)
    json_t *pinned = json_pack("{ss* ss* ss* sO}", "policy", envelope->policy, "runtime", envelope->runtime, "image",
                               envelope->image, "allow_paths", paths);
    return json_compact(pinned);
}

void loaded_manifest_cleanup(struct loaded_manifest *loaded)
{
    cron_free(loaded->cron);
    submission_cleanup(&loaded->submission);
    strings_cleanup(&loaded->envelope.allow_paths);
    json_decref(loaded->pinned);
    token_cleanup(&loaded->token);
    buffer_cleanup(&loaded->body);
}

/* A pipe or a descriptor is gone by the next firing, or would keep the worker waiting for a writer. */
static bool is_stream(const char *path)
{
    struct stat file;
    return same_text(path, "/dev/stdin") || starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/") ||
           (stat(path, &file) == 0 && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode));
}

static bool refuse_stream(const char *path, struct error *err)
{
    return error_invalid(
        err, "a schedule reads its manifest at each firing, so it needs a file and not stdin or a pipe (%s)", path);
}

/* Reads the manifest at `path` or, if that is NULL, the upload in `body`. */
static bool read_jobs(const struct envelope *envelope, const char *path, const char *body, size_t size,
                      struct loaded_manifest *out, struct error *err)
{
    OWNED(upload) struct upload upload = {0};
    if (path && is_stream(path))
        return refuse_stream(path, err);
    out->submission = submission_new(envelope);
    const bool added = path ? submission_add_file(out->submission, path, err)
                            : upload_add_jobs(&upload, out->submission, envelope->config->tmp_folder, body, size, err);
    if (!added || !submission_finish(out->submission, err))
        return false;
    out->timetable = submission_timetable(out->submission, &out->name);
    if (!out->timetable && !submission_check_recorded(out->submission, err))
        return false;
    if (!out->timetable)
        return error_invalid(err, "%s has no schedule; give it a line such as: schedule: {cron: \"30 2 * * *\"}",
                             path ? path : "the manifest");
    out->cron = cron_parse(out->timetable->cron, out->timetable->timezone, err);
    return out->cron != NULL;
}

bool schedule_read_token(struct store *store, const struct schedule *schedule, struct token *out, struct error *err)
{
    if (store_token_get(store, schedule->token_id, out, err))
        return true;
    return err->code == CODE_UNAUTHENTICATED &&
           error_invalid(err, "the token of the schedule \"%s\" has been removed; add it again with another token",
                         schedule->name);
}

bool schedule_load_manifest(struct store *store, const struct schedule *schedule, const struct config *config,
                            struct loaded_manifest *out, struct error *err)
{
    out->pinned = json_loads(schedule->envelope, 0, NULL);
    if (!out->pinned)
        return error_invalid(err, "the flags stored with the schedule are damaged; add it again");
    out->envelope = (struct envelope){.config = config,
                                      .policy = json_text_at(out->pinned, "policy"),
                                      .runtime = json_text_at(out->pinned, "runtime"),
                                      .image = json_text_at(out->pinned, "image"),
                                      .scope = schedule->scope};
    json_to_strings(json_object_get(out->pinned, "allow_paths"), &out->envelope.allow_paths);
    if (!schedule->token_id)
        return read_jobs(&out->envelope, schedule->manifest, NULL, 0, out, err);

    if (!schedule_read_token(store, schedule, &out->token, err) ||
        !store_schedule_upload(store, schedule->id, &out->body, err))
        return false;
    out->envelope.shared = out->token.shared;
    out->envelope.remote = true;
    return read_jobs(&out->envelope, NULL, buffer_text(&out->body), out->body.size, out, err);
}

/* Fills in all but where the manifest is, and whose. */
static bool describe(const struct loaded_manifest *loaded, const char *name, const struct envelope *envelope,
                     int64_t now_ms, struct schedule *out, struct error *err)
{
    out->name = xstrdup(name ? name : loaded->name);
    out->scope = xstrdup(envelope->scope);
    out->cron = xstrdup(loaded->timetable->cron);
    out->timezone = xstrdup(loaded->timetable->timezone ? loaded->timetable->timezone : "UTC");
    out->overlap = loaded->timetable->overlap;
    out->catch_up = loaded->timetable->catch_up;
    out->pause_after = loaded->timetable->pause_after;
    out->next_ms = cron_next_ms(loaded->cron, now_ms);
    out->envelope = envelope_text(envelope, err);
    return out->envelope != NULL;
}

bool schedule_from_manifest(const char *path, const char *name, const struct envelope *envelope, int64_t now_ms,
                            struct schedule *out, struct error *err)
{
    if (same_text(path, "-"))
        return refuse_stream(path, err);
    OWNED(loaded_manifest) struct loaded_manifest loaded = {0};
    OWNED_MEMORY char *absolute = path_absolute(path, err);
    if (!absolute || !read_jobs(envelope, absolute, NULL, 0, &loaded, err))
        return false;
    OWNED(findings) struct findings findings = {0};
    submission_findings(loaded.submission, &findings);
    notice_warnings(&findings);
    *out = (struct schedule){.manifest = TAKE(absolute)};
    return describe(&loaded, name, envelope, now_ms, out, err);
}

bool schedule_from_upload(const char *body, size_t size, const char *name, const struct envelope *envelope,
                          struct schedule *out, struct findings *findings, struct error *err)
{
    OWNED(loaded_manifest) struct loaded_manifest loaded = {0};
    if ((int64_t)size > SCHEDULE_UPLOAD_BYTES_MAX)
        return error_as(err, CODE_TOO_LARGE,
                        "a schedule's manifest and files are at most %s; give large inputs as a `url`",
                        size_text(SCHEDULE_UPLOAD_BYTES_MAX).text);
    if (name && !job_name_check(name, err))
        return error_wrap(err, "the schedule's name");
    if (!read_jobs(envelope, NULL, body, size, &loaded, err))
        return false;
    submission_findings(loaded.submission, findings);
    const char *sent_from = submission_sources(loaded.submission);
    OWNED(json) json_t *valid = json_lossy_text(sent_from ? sent_from : UPLOAD_MANIFEST);
    *out = (struct schedule){.manifest = xstrdup(json_string_value(valid))};
    return describe(&loaded, name, envelope, clock_now_ms(), out, err);
}
