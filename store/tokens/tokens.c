#include "store/tokens/tokens.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "store/connection/row_list.h"

/* Lets people and secret scanners tell what it is. */
#define SECRET_PREFIX "sbt_"
enum { SECRET_DIGITS = 64 };

const char *const role_names[] = {[ROLE_SUBMIT] = "submit", [ROLE_READ] = "read", [ROLE_ADMIN] = "admin", NULL};

void token_cleanup(struct token *token)
{
    free((char *)token->name);
    free((char *)token->scope);
    free((char *)token->policy);
    *token = (struct token){0};
}

char *store_token_add(struct store *store, const struct token *token, struct error *err)
{
    char digits[SECRET_DIGITS + 1];
    random_hex(digits, SECRET_DIGITS);
    OWNED_MEMORY char *secret = xasprintf(SECRET_PREFIX "%s", digits);
    const struct digest sha256 = digest_of(secret, strlen(secret));
    OWNED(txn) struct txn txn = {0};
    int64_t id = 0;
    bool added =
        txn_write(store, &txn, err) &&
        db_integer(store, SQL_token_insert,
                   ARGS(TEXT(name, token->name), TEXT(sha256, sha256.hex), TEXT(role, role_names[token->role]),
                        TEXT(scope, token->scope), TEXT(policy, token->policy), INT(max_queued, token->max_queued),
                        INT(max_running, token->max_running), INT(max_schedules, token->max_schedules),
                        INT(shared, token->shared), INT(now_ms, store->now_ms)),
                   &id, err) &&
        (id || error_invalid(err, "there is a token called %s already; choose another name, or `sandbatch token rm` it",
                             token->name)) &&
        txn_commit(&txn, err);
    return added ? TAKE(secret) : NULL;
}

static bool refuse_unknown(struct error *err)
{
    return error_as(err, CODE_UNAUTHENTICATED,
                    "this token is not known, or has been removed; the operator makes one with `sandbatch token add`");
}

static bool find(struct store *store, const struct arg *args, struct token *out, struct error *err)
{
    OWNED(cursor) struct cursor row = db_read(store, SQL_token_find, args, err);
    if (!cursor_next(&row))
        return !row.failed && refuse_unknown(err);
    enum role role = 0;
    while (role_names[role] && !same_text(role_names[role], cursor_text(&row, "role")))
        role++;
    if (!role_names[role])
        return error_as(err, CODE_DAMAGED, "the token %s has an unknown role; remove it", cursor_text(&row, "name"));
    *out = (struct token){
        .id = cursor_int(&row, "id"),
        .name = xstrdup(cursor_text(&row, "name")),
        .role = role,
        .scope = xstrdup(cursor_text(&row, "scope")),
        .policy = xstrdup(cursor_text(&row, "policy")),
        .max_queued = cursor_int(&row, "max_queued"),
        .max_running = cursor_int(&row, "max_running"),
        .max_schedules = cursor_int(&row, "max_schedules"),
        .shared = cursor_int(&row, "shared"),
    };
    return true;
}

bool store_token_find(struct store *store, const char *secret, struct token *out, struct error *err)
{
    /* How long the look-up takes may tell something of a stored digest, which is of no use. */
    const struct digest sha256 = digest_of(secret, strlen(secret));
    return find(store, ARGS(TEXT(sha256, sha256.hex)), out, err);
}

bool store_token_get(struct store *store, int64_t id, struct token *out, struct error *err)
{
    return find(store, ARGS(INT(id, id)), out, err);
}

bool store_tokens(struct store *store, row_fn *take, void *context, struct error *err)
{
    return db_read_rows(store, SQL_token_list, NULL, take, context, err);
}

bool store_token_remove(struct store *store, const char *name, int64_t *unfinished, struct error *err)
{
    OWNED(txn) struct txn txn = {0};
    int64_t id = 0;
    *unfinished = 0;
    if (!txn_write(store, &txn, err) || !db_integer(store, SQL_token_delete, ARGS(TEXT(name, name)), &id, err))
        return false;
    if (!id)
        return error_as(err, CODE_NOT_FOUND, "there is no token of that name; `sandbatch token ls` lists them");
    txn_wake(store, WAKE_WORK); /* its quota goes with it */
    return db_integer(store, SQL_token_unfinished, ARGS(TEXT(name, name)), unfinished, err) && txn_commit(&txn, err);
}

bool token_admit_jobs(struct store *store, const struct token *token, int64_t newest_before, struct error *err)
{
    if (!token)
        return true;
    OWNED(cursor)
    struct cursor row =
        db_query(store, SQL_token_queue, ARGS(INT(id, token->id), INT(newest_before, newest_before)), err);
    if (!cursor_next(&row))
        return !row.failed && refuse_unknown(err);
    const int64_t most = cursor_int_or(&row, "max_queued", INT64_MAX);
    const int64_t queued = cursor_int(&row, "queued"), added = cursor_int(&row, "added");
    if (added > most) /* trying again would never help */
        return error_as(err, CODE_TOO_LARGE,
                        "these are %" PRId64 " jobs, and the token %s may have only %" PRId64
                        " queued; submit fewer at a time",
                        added, token->name, most);
    return !added || queued <= most ||
           error_as(err, CODE_QUOTA_EXCEEDED,
                    "the token %s has %" PRId64 " jobs queued, and %" PRId64 " more would pass its quota of %" PRId64
                    "; try again when some have started",
                    token->name, queued - added, added, most);
}
