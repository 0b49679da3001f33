#include "runtimes/images/import.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/process.h"
#include "jobs/base/units.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/reference.h"

enum { WATCH_EVERY_MS = 100, SAY_EVERY_MS = 2000, STALL_LIMIT_MS = 120 * 1000 };

/* What skopeo says when asking again would not help, in its own and the registry protocol's words. */
static const struct {
    const char *sign;
    const char *meaning;
} lasting_failures[] = {
    {"manifest unknown", "the registry has no such image or tag"},
    {"name unknown", "the registry has no such image"},
    {"unauthorized", "there is no such image, or it needs `skopeo login`"},
    {"denied", "there is no such image, or it needs `skopeo login`"},
    {"digest did not match", "wrong digest"},
    {"does not match", "wrong digest"},
    {"no image found in", "it is not built for this machine"},
    {"is blocked", "this machine's registries.conf blocks the registry"},
    {"rejected", "this machine's signature policy rejects it"},
};

static bool explain_failure(int log_fd, struct error *err)
{
    char log[1024] = {0};
    off_t size = lseek(log_fd, 0, SEEK_END);
    if (pread(log_fd, log, sizeof(log) - 1, max64(0, size - (int64_t)sizeof(log) + 1)) <= 0)
        return error_transient(err, "skopeo ended without a word");
    for (size_t end = strlen(log); end && strchr("\"\n ", log[end - 1]);)
        log[--end] = '\0';
    static const char lead[] = "level=fatal msg=\"";
    const char *said = strstr(log, lead) ? strstr(log, lead) + strlen(lead) : log;
    for (size_t i = 0; i < COUNT_OF(lasting_failures); i++)
        if (strcasestr(said, lasting_failures[i].sign))
            return error_invalid(err, "%s (skopeo: %s)", lasting_failures[i].meaning, said);
    return error_transient(err, "skopeo: %s", said);
}

static int64_t downloaded_bytes(const char *folder)
{
    OWNED(strings) struct strings names = {0};
    folder_list(folder, &names, IGNORED_ERROR);
    int64_t total = 0;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        struct stat info;
        total += lstat(path, &info) == 0 ? info.st_size : 0;
    }
    return total;
}

/* The limit is held on what arrives, since the sizes in a manifest are only claims. */
static bool watch(struct process *skopeo, const char *name, const char *folder, int64_t max_bytes,
                  const struct progress *progress, struct error *err)
{
    int64_t seen_bytes = 0, grew_ms = clock_steady_ms(), said_ms = grew_ms;
    for (bool ended = false; !ended;) {
        ended = process_wait(skopeo, clock_steady_ms() + WATCH_EVERY_MS);
        int64_t bytes = downloaded_bytes(folder), now_ms = clock_steady_ms();
        if (bytes > max_bytes)
            return error_invalid(err, "it is larger than %s; raise `max_image_size` in config.yaml",
                                 size_text(max_bytes).text);
        if (ended ? skopeo->wait_status == 0 : now_ms - said_ms >= SAY_EVERY_MS) {
            progress_say(progress, "%s: downloaded %s", name, size_text(bytes).text);
            said_ms = now_ms;
        }
        grew_ms = bytes == seen_bytes ? grew_ms : now_ms;
        seen_bytes = bytes;
        if (!ended && now_ms - grew_ms > STALL_LIMIT_MS)
            return error_transient(err, "nothing arrived for %s", duration_text(STALL_LIMIT_MS).text);
        if (!progress_continues(progress, err))
            return false;
    }
    return true;
}

static bool download(const struct config *config, const char *name, const char *full, const char *folder,
                     const struct progress *progress, struct error *err)
{
    OWNED_MEMORY char *program = program_find("skopeo");
    if (!program)
        return error_set(err,
                         "skopeo is not installed; install it (apt install skopeo), or use `sandbatch image import`");
    OWNED(strings) struct strings argv = {0};
    strings_add(&argv, program);
    /* Podman and Buildah read this variable themselves; skopeo has to be told. */
    const char *registries = getenv("CONTAINERS_REGISTRIES_CONF");
    if (registries && *registries)
        strings_add_all(&argv, "--registries-conf", registries);
    strings_add_all(&argv, "copy", "--quiet", "--remove-signatures");
    strings_addf(&argv, "docker://%s", full);
    strings_addf(&argv, "dir:%s", folder);

    OWNED_FD int log_fd = file_anonymous(config->tmp_folder, err);
    const int fds[] = {-1, -1, log_fd};
    const struct process_plan plan = {.argv = &argv, .fds = fds, .fd_count = COUNT_OF(fds), .dies_with_thread = true};
    OWNED(process) struct process skopeo = {0};
    if (log_fd < 0 || !process_start(&plan, &skopeo, err) ||
        !watch(&skopeo, name, folder, image_max_bytes(config), progress, err))
        return false;
    return skopeo.wait_status == 0 || explain_failure(log_fd, err);
}

bool image_pull(const struct config *config, const char *name, bool refresh, const struct progress *progress,
                struct error *err)
{
    if (same_text(name, IMAGE_HOST))
        return error_invalid(err, "the image \"" IMAGE_HOST "\" is built in, and needs no pull");
    OWNED_MEMORY char *full = reference_full(name, err);
    OWNED_FD int turn = full ? image_store_lock(config, full, progress, err) : -1;
    OWNED(json) json_t *present = NULL;
    if (turn < 0 || (!refresh && !catalog_find(config, full, &present, err)))
        return false;
    if (present)
        return true;

    progress_say(progress, "pulling %s", full);
    OWNED(draft) struct draft scratch = DRAFT_NONE;
    if (!draft_begin(config, &scratch, err))
        return false;
    if (!download(config, name, full, scratch.root, progress, err))
        return error_wrap(err, "cannot pull %s", full);
    return image_import(config, &(struct import_plan){.name = name, .path = scratch.root, .source = full}, progress,
                        err);
}
