#include "batch/worker/recovery.h"

#include "runtimes/sandbox/owner.h"
#include "store/queue/queue.h"

static bool recover_from(const struct worker_context *context, struct store *store, const char *name, bool holds_claims,
                         bool *gone, struct error *err)
{
    if (!owner_sweep_if_dead(context, name, gone, err))
        return error_wrap(err, "cannot clean up after the dead worker %s, so its jobs wait", name);
    return !*gone || !holds_claims || store_release_owner(store, name, err);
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
    return recovered;
}
