/* What only the operator of a home folder does. None of it is an operation: it needs the store on this machine.
 * Those that take no ids open the client themselves. */
#pragma once

#include "batch/client/client.h"
#include "store/queue/stored_job.h"
#include "store/upkeep/upkeep.h"

/* Removes old jobs, and then the set-ups, images and snapshots that nothing uses. It works on a full disk too. */
MUST_CHECK bool client_gc(struct client *client, const struct retention *retention, struct gc_report *report,
                          struct error *err);
/* Copies the store, config.yaml and the policies into a new or empty folder. After a failure nothing is left there. */
MUST_CHECK bool client_backup(struct client *client, const char *folder, struct error *err);
/* Appends {cause, message} to the array for each thing that is overdue or stuck. It never creates a store. */
MUST_CHECK bool client_health(struct client *client, json_t *problems, struct error *err);

/* Makes the folder of --deliver, and gives its absolute path, which the caller frees. */
MUST_CHECK char *client_prepare_delivery(struct client *client, const char *path, struct error *err);
/* A job as it was stored, for debug_open. */
MUST_CHECK bool client_read_job(struct client *client, int64_t id, struct stored_job *out, struct error *err);

/* store/tokens/tokens.h and store/queue/setups.h describe these. */
MUST_CHECK char *client_token_add(struct client *client, const struct token *token, struct error *err);
MUST_CHECK bool client_tokens(struct client *client, row_fn *take, void *context, struct error *err);
MUST_CHECK bool client_token_remove(struct client *client, const char *name, int64_t *unfinished, struct error *err);
MUST_CHECK bool client_setups(struct client *client, const char *scope, row_fn *take, void *context, struct error *err);
MUST_CHECK bool client_setups_remove(struct client *client, const struct ids *ids, struct error *err);
/* Queues a new build of each set-up. */
MUST_CHECK bool client_setups_refresh(const struct caller *caller, const struct ids *ids, struct receipt *out,
                                      struct error *err);
/* Gives a name to the image that a job has run in. `source` is for `image ls`. */
MUST_CHECK bool client_keep_image(struct client *client, int64_t job_id, const char *name, const char *source,
                                  struct error *err);
