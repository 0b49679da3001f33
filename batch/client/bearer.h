/* The caller that a token stands for. What its role allows, client.h enforces. */
#pragma once

#include "batch/client/client.h"

/* Its members point to one another, so it is never copied. A copy of `caller` is good for as long as it lives. */
struct bearer {
    struct caller caller;
    struct envelope envelope; /* the token's scope, policy and isolation, and no path of the host */
    struct token token;
    char *who;
};

/* Asks the store each time, so that a removal acts at once. `client` is open. A secret that is NULL or unknown fails
 * with CODE_UNAUTHENTICATED. */
struct bearer *bearer_identify(struct client *client, const char *secret, struct error *err);
void bearer_free(struct bearer *bearer);
DEFINE_OWNED(bearer, struct bearer, bearer_free)
