#include "batch/worker/replay_changes.h"

#include "jobs/manifest/mounts.h"
#include "jobs/policy/image_stamps.h"
#include "store/queue/replay.h"

static bool is_recorded(const struct claim *claim)
{
    const json_t *services = json_object_get(claim->policy->json, "services");
    for (size_t i = 0; i < claim->spec->services.count; i++)
        if (json_is_true(json_object_get(json_object_get(services, claim->spec->services.items[i]), "record")))
            return true;
    return false;
}

static void compare_stamps(struct slot *slot, json_t *stamps, struct findings *findings)
{
    const int64_t recorded_id = slot->claim->spec->replay_of;
    struct error err;
    OWNED(json) json_t *recorded = store_image_stamps(slot->worker->store, recorded_id, &err);
    if (!recorded)
        findings_add(findings, "replay", "image_changed", "warned", "its image could not be compared: %s", err.message);
    const char *part;
    json_t *stamp;
    json_object_foreach (stamps, part, stamp)
        if (json_object_get(recorded, part) && !json_equal(stamp, json_object_get(recorded, part)))
            findings_add(findings, "replay", "image_changed", "warned", "%s has changed since job %lld ran", part,
                         (long long)recorded_id);
}

void replay_note_changes(struct slot *slot, struct outcome *outcome)
{
    const struct claim *claim = slot->claim;
    if (!outcome->started || (!claim->spec->replay_of && !is_recorded(claim)))
        return;
    enum { STAMPED_FILES_MAX = 2000 }; /* a folder may hold a whole conda, and this is done for each recorded job */
    OWNED(json)
    json_t *stamps =
        image_stamps(claim->spec->image, outcome->image_digest, claim->policy, STAMPED_FILES_MAX, &(bool){false});
    outcome->image_stamps = json_compact(stamps);
    if (!claim->spec->replay_of)
        return;
    compare_stamps(slot, stamps, &outcome->findings);
    OWNED(strings) struct strings changed = {0};
    mounts_list_changed(claim->spec, &changed);
    for (size_t i = 0; i < changed.count; i++)
        findings_add(&outcome->findings, "replay", "mount_changed", "warned",
                     "the mounted %s has changed since job %lld was submitted", changed.items[i],
                     (long long)claim->spec->replay_of);
}
