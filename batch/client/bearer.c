#include "batch/client/bearer.h"

#include <stdlib.h>

#include "jobs/manifest/shape.h"
#include "store/queue/submit.h"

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

static bool check_flag(const char *name, const char *given, const char *pinned, struct error *err)
{
    return !given || !pinned || same_text(given, pinned) ||
           error_as(err, CODE_NOT_PERMITTED, "--%s cannot change this token's %s, which is \"%s\"", name, name, pinned);
}

static bool apply_flag(const char *name, const char *given, const char **pinned, struct error *err)
{
    if (!check_flag(name, given, *pinned, err))
        return false;
    if (given)
        *pinned = given;
    return true;
}

bool bearer_apply_flags(const struct bearer *bearer, const struct envelope *flags, struct envelope *out,
                        struct error *err)
{
    if (flags->policy && !out->policy && !policy_is_allowed(out->config->json, flags->policy))
        return error_as(
            err, CODE_NOT_PERMITTED,
            "--policy cannot permit \"%.100s\" on a server; its operator can list it under allowed_policies, "
            "or give you a token with that policy",
            flags->policy);
    if (flags->scope && !job_name_check(flags->scope, err))
        return error_wrap(err, "--scope");
    if (flags->scope && !bearer->caller.confined)
        out->scope = NULL;
    /* A runtime or an image in the envelope is the operator's permission to use it, so the token's own stay out of it.
     * submission_add_sent takes them from the request, as settings of each manifest. */
    return apply_flag("policy", flags->policy, &out->policy, err) &&
           check_flag("runtime", flags->runtime, out->runtime, err) &&
           check_flag("image", flags->image, out->image, err) && apply_flag("scope", flags->scope, &out->scope, err);
}

bool client_once(const struct caller *caller, const char *key, request_fn *act, void *context, struct buffer *answer,
                 struct error *err)
{
    return store_once(caller->client->store, caller->token->id, key, act, context, answer, err);
}

bool client_stage(const struct caller *caller, const struct submission *submission, struct error *err)
{
    return submission_stage(caller->client->store, submission, err);
}
