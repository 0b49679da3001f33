#include "batch/client/states.h"

static struct state_name scoped(const struct caller *caller, struct state_name state)
{
    return (struct state_name){caller_scope(caller, state.scope), state.name};
}

static bool local_list(const struct caller *caller, struct state_name state, row_fn *take, void *context,
                       struct error *err)
{
    return store_state_list(caller->client->store, scoped(caller, state), take, context, err);
}

static bool local_get(const struct caller *caller, struct state_name state, int64_t version, struct stash *stash,
                      struct state_content *out, struct error *err)
{
    return store_state_open(caller->client->store, scoped(caller, state), version, stash, out, err);
}

static bool local_put(const struct caller *caller, struct state_name state, const struct state_content *content,
                      int64_t *version, struct error *err)
{
    return caller_check_right(caller, RIGHT_RUN, err) &&
           store_state_put(caller->client->store, scoped(caller, state), content, version, err);
}

static bool local_rollback(const struct caller *caller, struct state_name state, int64_t *from, int64_t *version,
                           struct error *err)
{
    return caller_check_right(caller, RIGHT_RUN, err) &&
           store_state_rollback(caller->client->store, scoped(caller, state), from, version, err);
}

static bool local_remove(const struct caller *caller, struct state_name state, struct error *err)
{
    return caller_check_right(caller, RIGHT_RUN, err) &&
           store_state_remove(caller->client->store, scoped(caller, state), err);
}

const struct state_operations local_states = {local_list, local_get, local_put, local_rollback, local_remove};
