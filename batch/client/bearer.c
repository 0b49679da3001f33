#include "batch/client/bearer.h"

#include <stdlib.h>

struct bearer *bearer_identify(struct client *client, const char *secret, struct error *err)
{
    if (!secret || !*secret) {
        error_as(err, CODE_UNAUTHENTICATED,
                 "this needs a token, sent as `Authorization: Bearer TOKEN` or as the password of Basic "
                 "authentication; the operator makes one with `sandbatch token add`");
        return NULL;
    }
    OWNED(bearer) struct bearer *bearer = xcalloc(1, sizeof(*bearer));
    const struct token *token = &bearer->token;
    if (!store_token_find(client->store, secret, &bearer->token, err))
        return NULL;
    bearer->who = xasprintf("the token %s", token->name);
    bearer->envelope = (struct envelope){.config = client->config,
                                         .policy = token->policy,
                                         .scope = token->scope,
                                         .shared = token->shared,
                                         .remote = true};
    bearer->caller = (struct caller){.client = client,
                                     .envelope = &bearer->envelope,
                                     .who = bearer->who,
                                     .confined = token->role == ROLE_SUBMIT,
                                     .token = token};
    return TAKE(bearer);
}

void bearer_free(struct bearer *bearer)
{
    if (!bearer)
        return;
    token_cleanup(&bearer->token);
    free(bearer->who);
    free(bearer);
}
