/* Adds a job's `url` and `from` inputs to its pack, once the worker has fetched their raw content. They are sanitised
 * and scanned like local inputs. A `from` under `code` is scanned, and packed byte for byte, and so is a `repo` that is
 * a URL. */
#pragma once

#include "jobs/git/mirror.h"
#include "jobs/manifest/spec.h"
#include "jobs/packing/pack.h"
#include "jobs/result/findings.h"

struct gathered_file {
    size_t input;     /* its place in spec->inputs */
    const char *path; /* for `from`, its path below that input's folder; NULL for a url */
    struct blob blob; /* as it came, with its digest */
    bool executable;
    bool unfinished;  /* its job did not succeed, so it may be cut short; it is left out if it is invalid */
    bool lists_needs; /* this is the file at $SANDBATCH_NEEDS, and not an input */
};

/* How to get the repositories that are URLs. They are fetched one at a time, as each holds a lock while it is packed.
 */
struct gathered_repos {
    const char *home;
    bool (*fetch)(void *context, const char *url, const char *ref, struct mirror *out, struct error *err);
    void *context;
};

struct gathering {
    struct pack pack; /* the old parts and a new one; empty after a rejection */
    struct findings findings;
    char *rejection;   /* NULL, or why a guardrail blocked the job */
    struct spec *spec; /* a copy that no longer needs gathering, with its memory fitted to the new pack */
    struct tar *tar;   /* holds the new part */
};

/* Checks each `sha256`, sanitises, scans and packs. An ERROR_INVALID means that the content is invalid, and names
 * the input. `out` starts as {0}, borrows the parts of `pack`, and is to be cleaned up after a failure too. */
MUST_CHECK bool gathering_run(const char *tmp_folder, const struct spec *spec, const struct policy *policy,
                              const struct pack *pack, const struct gathered_file *files, size_t count,
                              const struct gathered_repos *source, struct gathering *out, struct error *err);
void gathering_cleanup(struct gathering *gathering);
