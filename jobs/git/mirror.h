/* A remote repository's branches and tags, kept as a bare repository in cache/repos so that the next fetch needs only
 * what is new. It is only a cache: a job's commit is in its pack. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/git/git.h"

/* Makes one HTTP request: a GET, or a POST if there is a `body`. Appends the URL that answered to `final_url`. */
typedef bool git_http_fn(void *context, const char *url, const char *body, sink_fn *sink, void *sink_context,
                         struct buffer *final_url, struct error *err);

struct mirror_request {
    const char *home;
    const char *tmp_folder;
    const char *url;
    const char *ref; /* or NULL for the default branch */
    const char *run; /* all requests with the same text here, url and ref get the same commit, from one fetch */
    git_http_fn *http;
    void *context;
};

/* Starts as {.lock_fd = -1}. Nobody else uses that repository's mirror until the cleanup. */
struct mirror {
    int lock_fd;
    struct git git; /* as after git_select */
};

MUST_CHECK bool mirror_fetch(const struct mirror_request *request, struct mirror *out, struct error *err);
void mirror_cleanup(struct mirror *mirror);
/* Empties the mirrors that nobody has used for 30 days. */
void mirrors_prune(const char *home);
