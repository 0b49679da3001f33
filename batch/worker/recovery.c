#include "batch/worker/recovery.h"

#include <fcntl.h>

#include "batch/worker/presence.h"
#include "jobs/base/scratch_folder.h"
#include "runtimes/sandbox/owner.h"
#include "store/queue/queue.h"

/* A stream that printed nothing has no file. The guardrails have seen what is in the files. */
static void read_live_output(const char *home, const char *owner, int64_t job_id, int64_t attempt, struct outcome *out)
{
    for (enum live_file file = LIVE_STDOUT; file <= LIVE_STDERR; file++) {
        OWNED_MEMORY char *path = presence_live_path(home, owner, job_id, attempt, file);
        OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
        struct error err;
        if (fd >= 0 && !fd_stream(fd, sink_to_buffer, file == LIVE_STDOUT ? &out->out.kept : &out->err.kept, &err))
            return;
    }
}

static bool recover_from(const struct worker_context *context, struct store *store, const char *name, bool holds_claims,
                         bool *gone, struct error *err)
{
    OWNED_FD int lock_fd = -1;
    if (!owner_sweep_if_dead(context, name, &lock_fd, gone, err))
        return error_wrap(err, "cannot clean up after the dead worker %s, so its jobs wait", name);
    if (!*gone)
        return true;
    if (holds_claims && !store_release_owner(store, name, read_live_output, err))
        return false;
    OWNED_MEMORY char *folder = owner_folder(context->config->home, name);
    return remove_tree(folder, err);
}

bool recover(const struct config *config, struct store *store, const char *self, bool *others, struct error *err)
{
    /* The store may know owners that have no folder, after a restore or a crash in the middle of this. */
    OWNED(strings) struct strings holders = {0};
    OWNED(strings) struct strings names = {0};
    if (!store_owners(store, &holders, err) || !owner_list(config->home, &names, err))
        return false;
    for (size_t i = 0; i < holders.count; i++)
        if (!strings_contain(&names, holders.items[i]))
            strings_add(&names, holders.items[i]);

    const struct worker_context context = {.config = config, .store_id = store_id(store)};
    bool recovered = true;
    *others = false;
    for (size_t i = 0; i < names.count; i++) {
        bool gone = same_text(names.items[i], self);
        if (!gone &&
            !recover_from(&context, store, names.items[i], strings_contain(&holders, names.items[i]), &gone, err))
            recovered = false;
        *others |= !gone;
    }
    scratch_folders_sweep(config->tmp_folder);
    return recovered;
}
