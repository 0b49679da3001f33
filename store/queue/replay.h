/* Answers a replay's calls from the record of the job that it repeats, and says where the two runs part. */
#pragma once

#include "jobs/result/service_call.h"
#include "store/queue/queue.h"

/* What one attempt of a replay knows of the record. */
struct replay;

/* `services` is a policy's, for each one's `replay_ignore`. */
struct replay *replay_new(int64_t recorded_id, const json_t *services);
void replay_free(struct replay *replay);

/* Fills in `answer`, with the sequence of the recorded call that it is, or 0. Appends to `departure` how the call
 * differs from that one, if it does. Nothing changes until replay_mark_used. */
MUST_CHECK bool replay_find_answer(struct store *store, struct replay *replay, const struct service_call *call,
                                   struct service_call *answer, struct buffer *departure, struct error *err);
void replay_mark_used(struct replay *replay, int64_t sequence);

/* An ERROR_INVALID unless every call of the job's last attempt can be answered from its transcript. */
MUST_CHECK bool store_check_replayable(struct store *store, int64_t id, struct error *err);
/* Appends where a finished replay first departs from the record, in words that hold a job's bytes; or nothing. */
MUST_CHECK bool store_replay_departure(struct store *store, int64_t id, struct buffer *out, struct error *err);
/* The image_stamps of the job's last attempt; an empty object if it has none. */
json_t *store_image_stamps(struct store *store, int64_t id, struct error *err);
