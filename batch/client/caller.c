/* What a caller may do and see. */
#include "batch/client/client.h"

bool caller_check_right(const struct caller *caller, enum right right, struct error *err)
{
    static const struct {
        unsigned roles;
        const char *needs;
    } rights[] = {
        [RIGHT_RUN] = {1U << ROLE_SUBMIT | 1U << ROLE_ADMIN, "changes nothing; this needs a submit or admin token"},
        [RIGHT_SEE_ALL] = {1U << ROLE_READ | 1U << ROLE_ADMIN, "sees only its scope; this needs a read or admin token"},
        [RIGHT_REVIEW] = {1U << ROLE_ADMIN, "cannot approve or reject; this needs an admin token"},
    };
    const struct token *token = caller->token;
    return !token || (rights[right].roles & 1U << token->role) ||
           error_as(err, CODE_NOT_PERMITTED, "a %s token %s", role_names[token->role], rights[right].needs);
}

const char *caller_scope(const struct caller *caller, const char *wanted)
{
    if (!caller->confined)
        return wanted;
    return caller->envelope->scope ? caller->envelope->scope : "";
}

bool caller_check_scope(const struct caller *caller, const char *scope, struct error *err)
{
    return !scope || !*scope || same_text(scope, caller_scope(caller, scope)) ||
           error_as(err, CODE_NOT_PERMITTED, "a submit token sees only its own scope");
}
