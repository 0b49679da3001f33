/* The policy's fetch.logins: which USER:TOKEN goes with a request to a git server. */
#pragma once

#include "jobs/base/json.h"

struct git_login {
    const char *prefix; /* the URL that it is listed under, borrowed from the policy; NULL if there is no login */
    struct buffer text;
};

/* Reads the login with the longest prefix that covers `url`. No error quotes it. */
MUST_CHECK bool git_login_load(json_t *logins, const char *url, struct git_login *out, struct error *err);
/* True if the URL has the prefix's scheme, host and port, and its path is the prefix's or lies below that. */
bool git_login_covers(const char *prefix, const char *url);
