/* The folders that jobs keep from run to run. store/queue/state.h describes each operation. */
#pragma once

#include "batch/client/client.h"
#include "store/queue/state.h"

struct state_operations {
    MUST_CHECK bool (*list)(const struct caller *, struct state_name, row_fn *, void *, struct error *);
    MUST_CHECK bool (*get)(const struct caller *, struct state_name, int64_t version, struct stash *,
                           struct state_content *out, struct error *);
    MUST_CHECK bool (*put)(const struct caller *, struct state_name, const struct state_content *, int64_t *version,
                           struct error *);
    MUST_CHECK bool (*rollback)(const struct caller *, struct state_name, int64_t *from, int64_t *version,
                                struct error *);
    MUST_CHECK bool (*remove)(const struct caller *, struct state_name, struct error *);
};

extern const struct state_operations local_states;

#define client_state_list(...) CLIENT_CALL(states->list, __VA_ARGS__)
#define client_state_open(...) CLIENT_CALL(states->get, __VA_ARGS__)
#define client_state_put(...) CLIENT_CALL(states->put, __VA_ARGS__)
#define client_state_rollback(...) CLIENT_CALL(states->rollback, __VA_ARGS__)
#define client_state_remove(...) CLIENT_CALL(states->remove, __VA_ARGS__)
