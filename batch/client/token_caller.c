#include "batch/client/token_caller.h"

#include <stdlib.h>

struct token_caller *token_caller_identify(struct client *client, const char *secret, struct error *err)
{
    if (!secret || !*secret) {
        error_as(err, CODE_UNAUTHENTICATED,
                 "this needs a token, sent as `Authorization: Bearer TOKEN` or as the password of Basic "
                 "authentication; the operator makes one with `sandbatch token add`");
        return NULL;
    }
    OWNED(token_caller) struct token_caller *token_caller = xcalloc(1, sizeof(*token_caller));
    const struct token *token = &token_caller->token;
    if (!store_token_find(client->store, secret, &token_caller->token, err))
        return NULL;
    token_caller->who = xasprintf("the token %s", token->name);
    token_caller->envelope = (struct envelope){.config = client->config,
                                               .policy = token->policy,
                                               .scope = token->scope,
                                               .shared = token->shared,
                                               .remote = true};
    token_caller->caller = (struct caller){.client = client,
                                           .envelope = &token_caller->envelope,
                                           .who = token_caller->who,
                                           .confined = token->role == ROLE_SUBMIT,
                                           .token = token};
    return TAKE(token_caller);
}

void token_caller_free(struct token_caller *token_caller)
{
    if (!token_caller)
        return;
    token_cleanup(&token_caller->token);
    free(token_caller->who);
    free(token_caller);
}
