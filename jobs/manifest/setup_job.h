/* The jobs that prepare what a manifest's jobs run in: each step of its Dockerfile, then `setup.apt`, then the rest of
 * `setup`. They form a chain, in which each needs the one before and the manifest's jobs need the last.
 *
 * Each is an ordinary job with its own files, network and limits, and leaves the artifact SETUP_ARTIFACT. A job whose
 * recipe has an `action` runs as root, and that artifact is a layer: what it changed in the image. */
#pragma once

#include "jobs/manifest/manifest.h"

struct setup {
    struct setup *before; /* or NULL */
    size_t index;         /* in the chain */
    struct documents *file;
    struct policy *policy;
    struct manifest build;
};

/* What all the set-ups of one manifest are made with. */
struct setup_maker {
    struct manifest *manifest;
    const struct envelope *envelope;
    const struct path_access *paths;
    struct tar *tar;
    const json_t *section; /* the policy's `setup` */
};

/* Borrowed throughout. */
struct setup_order {
    json_t *job;                         /* its manifest, to which the name, user and network are added */
    json_t *recipe;                      /* becomes the `setup` of its spec, and of the manifest's */
    const struct strings *hosts;         /* that it may reach */
    json_t *services;                    /* or NULL */
    const json_t *layers;                /* over its image; or NULL */
    const struct attachment *attachment; /* or NULL */
};

/* Adds the hosts that the policy lets a set-up reach. */
void setup_list_hosts(const struct setup_maker *maker, struct strings *hosts);
/* Adds a job to the end of the manifest's chain. */
MUST_CHECK bool setup_add(const struct setup_maker *maker, const struct setup_order *order, struct error *err);
/* Refuses a runtime or a policy with which no layer can be built. `what` names the feature. */
MUST_CHECK bool setup_check_layers(const struct setup_maker *maker, const char *what, struct error *err);
/* Frees the whole chain. */
void setup_free(struct setup *setup);
