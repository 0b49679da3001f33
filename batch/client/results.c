#include "batch/client/results.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "batch/worker/presence.h"
#include "store/queue/replay.h"
#include "store/queue/setups.h"

void outputs_cleanup(struct outputs *outputs)
{
    buffer_cleanup(&outputs->both[0]);
    buffer_cleanup(&outputs->both[1]);
}

static bool local_job_state(const struct caller *caller, int64_t id, struct job_state *out, struct error *err)
{
    return store_job_state(caller->client->store, id, out, err);
}

static bool local_setup_state(const struct caller *caller, int64_t id, struct job_state *out, struct error *err)
{
    return store_setup_of(caller->client->store, id, &out->id, err) &&
           (!out->id || local_job_state(caller, out->id, out, err));
}

static bool local_rows(const struct caller *caller, const struct ids *ids, enum job_rows which, row_fn *take,
                       void *context, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++)
        if (!store_job_rows(caller->client->store, ids->items[i], which, take, context, err))
            return false;
    return true;
}

static bool local_columns(const struct caller *caller, enum job_rows which, struct strings *out, struct error *err)
{
    return store_job_columns(caller->client->store, which, out, err);
}

static json_t *local_job(const struct caller *caller, int64_t id, unsigned parts, struct error *err)
{
    return job_record(caller->client->store, id, parts, err);
}

static bool local_output(const struct caller *caller, const struct job_state *job, const struct output_position *from,
                         struct outputs *out, struct error *err)
{
    const struct client *client = caller->client;
    struct buffer *streams = out->both;
    if (from->attempt &&
        !store_attempt_output(client->store, job->id, from->attempt, &streams[0], &streams[1], &out->ended, err))
        return false;
    for (size_t i = 0; i < 2; i++) {
        const int64_t skip = from->read_bytes[i];
        if (out->ended) {
            buffer_consume(&streams[i], (size_t)min64(skip, (int64_t)streams[i].size));
        } else if (job->owner) {
            OWNED_MEMORY char *path = presence_live_path(client->config->home, job->owner, job->id, from->attempt, i);
            OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
            if (fd >= 0 && lseek(fd, skip, SEEK_SET) >= 0 && !fd_stream(fd, sink_to_buffer, &streams[i], err))
                return false;
        }
    }
    return true;
}

static bool local_departure(const struct caller *caller, int64_t id, struct buffer *out, struct error *err)
{
    return store_replay_departure(caller->client->store, id, out, err);
}

static bool local_artifacts(const struct caller *caller, int64_t id, int64_t attempt, struct stored_artifacts *out,
                            struct error *err)
{
    return store_artifacts(caller->client->store, id, attempt, out, err);
}

static bool local_read_artifact(const struct caller *caller, const struct stored_artifact *artifact, sink_fn *sink,
                                void *context, struct error *err)
{
    return store_stream_artifact(caller->client->store, artifact, sink, context, err);
}

bool client_open_artifact(const struct caller *caller, const struct stored_artifact *artifact, struct stash *stash,
                          struct blob *out, struct error *err)
{
    return store_open_artifact(caller->client->store, artifact, stash, out, err);
}

static bool local_pack(const struct caller *caller, int64_t id, struct stash *stash, struct pack *out,
                       struct error *err)
{
    return store_job_pack(caller->client->store, id, stash, out, err);
}

static bool local_stats(const struct caller *caller, struct job_filter filter, row_fn *take, void *context,
                        struct error *err)
{
    filter.scope = caller_scope(caller, filter.scope);
    return store_stats(caller->client->store, &filter, take, context, err);
}

static bool local_query(const struct caller *caller, const struct query *query, row_fn *take, void *context,
                        struct query_result *out, struct error *err)
{
    struct query scoped = *query;
    scoped.scope = caller_scope(caller, query->scope);
    return store_query(caller->client->store, &scoped, take, context, out, err);
}

const struct result_operations local_results = {
    local_job_state, local_setup_state, local_rows,          local_columns, local_job,   local_output,
    local_departure, local_artifacts,   local_read_artifact, local_pack,    local_stats, local_query};

static bool read_as_caller(void *from, const struct stored_artifact *artifact, sink_fn *sink, void *context,
                           struct error *err)
{
    const struct caller *caller = from;
    return client_read_artifact(caller, artifact, sink, context, err);
}

struct artifact_reader client_artifact_reader(const struct caller *caller)
{
    return (struct artifact_reader){read_as_caller, (void *)caller};
}

json_t *client_records(const struct caller *caller, int64_t id, enum job_rows which, struct error *err)
{
    OWNED(json) json_t *array = json_array();
    if (!client_rows(caller, &(struct ids){&id, 1}, which, record_add_to_array, array, err))
        return NULL;
    return TAKE(array);
}

bool client_output(const struct caller *caller, const struct job_state *job, struct outputs *out, struct error *err)
{
    return CLIENT_CALL(results->output, caller, job, &(struct output_position){.attempt = job->attempt}, out, err);
}

bool client_follow_output(const struct caller *caller, const struct job_state *job, struct output_position *position,
                          output_fn *take, void *context, struct error *err)
{
    position->attempt = max64(position->attempt, 1);
    while (position->attempt + position->attempt_ended <= job->attempt) {
        const int64_t retry = position->attempt_ended ? position->attempt + 1 : 0;
        if (retry)
            *position = (struct output_position){.attempt = retry};
        OWNED(outputs) struct outputs news = {0};
        if (!CLIENT_CALL(results->output, caller, job, position, &news, err) ||
            !take(context, job, news.both, retry, err))
            return false;
        for (size_t i = 0; i < 2; i++)
            position->read_bytes[i] += (int64_t)news.both[i].size;
        position->attempt_ended = news.ended;
        if (!news.ended)
            break;
    }
    return true;
}

bool job_check_attempt(const struct job_state *job, int64_t attempt, struct error *err)
{
    return attempt <= job->attempt ||
           error_as(err, CODE_NOT_FOUND,
                    "job %" PRId64 " has had %" PRId64 " attempts, so there is no attempt %" PRId64, job->id,
                    job->attempt, attempt);
}

const struct stored_artifact *artifact_at(const struct stored_artifacts *list, const char *path)
{
    for (size_t i = 0; i < list->count; i++)
        if (same_text(list->items[i].path, path))
            return &list->items[i];
    return NULL;
}
