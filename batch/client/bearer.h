/* Turns a token's secret into a struct caller. The functions of client.h then enforce the token's role. */
#pragma once

#include "batch/client/client.h"
#include "store/tokens/requests.h"

/* Never copy a bearer, as its members point to one another. A copy of `caller` is valid until the bearer is freed. */
struct bearer {
    struct caller caller;
    struct envelope envelope; /* the token's scope, policy and isolation, and no path of the host */
    struct token token;
    char *who;
};

/* Looks the secret up in the store each time, so a removed token stops working at once. `client` must be open. A secret
 * that is NULL or unknown fails with CODE_UNAUTHENTICATED. */
struct bearer *bearer_identify(struct client *client, const char *secret, struct error *err);
void bearer_free(struct bearer *bearer);
DEFINE_OWNED(bearer, struct bearer, bearer_free)

/* Adds a command line's --policy, --runtime, --image and --scope to a copy of the bearer's envelope. A flag can choose
 * what a manifest could, and no more. */
MUST_CHECK bool bearer_apply_flags(const struct bearer *bearer, const struct envelope *flags, struct envelope *out,
                                   struct error *err);
/* store_once, for a token's caller. */
MUST_CHECK bool client_once(const struct caller *caller, const char *key, request_fn *act, void *context,
                            struct buffer *answer, struct error *err);
/* Writes a submission's large files ahead, so that client_once need not do so while it holds the store. */
MUST_CHECK bool client_stage(const struct caller *caller, const struct submission *submission, struct error *err);
