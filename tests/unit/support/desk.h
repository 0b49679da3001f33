/* A home and a folder of job files, for tests of manifests, policies and packs. */
#pragma once

#include "jobs/manifest/submission.h"
#include "tests/unit/support/unit.h"

struct desk {
    char *root; /* holds home/ and work/ */
    char *work;
    struct config *config;
    struct envelope envelope;
    struct submission *submission; /* the latest */
    struct job job;                /* the latest */
    json_t *files;                 /* the latest */
    struct error err;
};

/* cmocka fixtures: *state becomes a struct desk. */
int desk_setup(void **state);
int desk_teardown(void **state);
#define DESK_TEST(function) cmocka_unit_test_setup_teardown(function, desk_setup, desk_teardown)

/* `name` is relative to work/. */
void desk_write(struct desk *desk, const char *name, const char *text);
void desk_link(struct desk *desk, const char *name, const char *target);
/* Writes the operator's policy "own", and pins it. */
void desk_policy(struct desk *desk, const char *text);
/* Writes config.yaml and loads it. */
bool desk_configure(struct desk *desk, const char *text);

/* Starts a new submission, for a test to add to. */
struct submission *desk_start(struct desk *desk);
/* Submits the text as work/job.yaml. */
bool desk_submit(struct desk *desk, const char *manifest);
/* The same, which must succeed; gives the first job. */
const struct job *desk_accept(struct desk *desk, const char *manifest);
/* The same, which must fail as invalid with `part` in its message. */
void desk_refuse(struct desk *desk, const char *manifest, const char *part);
const struct job *desk_job(struct desk *desk, size_t index);

/* Unpacks with libarchive, and checks the digest: path -> content, with a slash after a folder's path and a star after
 * an executable's. */
json_t *desk_unpack(struct desk *desk, const struct pack *pack);
/* Fails unless the pack's files, without folders, are these: "a b/c". */
void assert_packed(struct desk *desk, const struct job *job, const char *paths);
/* Fails unless the findings are these: "source:kind source:kind". */
void assert_findings(const struct findings *findings, const char *expected);
void assert_strings(const struct strings *list, const char *joined_with_bars);

/* The same numbers for the same seed, on every machine. */
uint32_t seeded_below(uint64_t *state, uint32_t bound);
