/* Brings stored set-ups to sandboxes, by way of the image store. */
#pragma once

#include "batch/worker/worker.h"

struct slot;

/* Adds to a job's profile the set-up that it builds or uses, if any. The caller closes `profile->setup` once it is done
 * with the profile. After false, `outcome` says how the job ends. */
MUST_CHECK bool setups_mount(const struct slot *slot, struct profile *profile, struct outcome *outcome);
/* Removes the unpacked files of set-ups that the store no longer has. */
MUST_CHECK bool setups_prune(const struct config *config, struct store *store, struct error *err);
/* For `profile->layers`, which setups_mount sets. */
void setups_free_layers(struct image_layers *layers);
/* The image that a stored job runs in, with its layers. */
struct image *setups_open_image(const struct config *config, struct store *store, int64_t job_id, struct error *err);
