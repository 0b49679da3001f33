/* Manifests turned into jobs that are ready to queue: parsed, checked, sanitised and packed. */
#pragma once

#include "jobs/config.h"
#include "jobs/findings.h"
#include "jobs/pack.h"
#include "jobs/spec.h"

/* What whoever submits has permitted and pinned. A manifest chooses only within it. Borrowed throughout. */
struct envelope {
    const struct config *config;
    const char *policy;  /* --policy, or NULL */
    const char *runtime; /* --runtime, or NULL */
    const char *image;   /* --image, or NULL */
    const char *scope;   /* --scope, or NULL */
    struct strings allow_paths;
};

/* One job of a submission. */
struct job {
    struct spec *spec;
    const struct policy *policy; /* the submission's */
    struct pack pack;
    struct findings findings;
    size_t document; /* which manifest document it came from: a matrix's jobs have the same */
    char *rejection; /* NULL, or why a guardrail blocked it: it is recorded as rejected */
};

void job_cleanup(struct job *job);

struct submission;

/* The envelope must outlive the submission. */
struct submission *submission_new(const struct envelope *envelope);
/* Adds every job of a manifest file, or of stdin for "-". Errors start with file:line:column. */
bool submission_add_file(struct submission *submission, const char *path, struct error *err);
/* The same for a manifest in memory, called `label` in errors. With no `folder`, only allowed paths can be read. */
bool submission_add_text(struct submission *submission, const char *label, const char *folder, const char *text,
                         size_t size, struct error *err);
/* Checks what concerns the whole submission, such as cycles in `needs`. Call it after the last add. */
bool submission_finish(struct submission *submission, struct error *err);

size_t submission_count(const struct submission *submission);
/* Makes one job. Every file has been read by now, so this is quick and cannot fail. */
struct job submission_job(const struct submission *submission, size_t index);

void submission_free(struct submission *submission);
DEFINE_OWNED(submission, struct submission, submission_free)
