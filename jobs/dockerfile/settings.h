/* What ARG, ENV, WORKDIR and USER have set at some point of a Dockerfile.
 *
 * They may use the base image's variables, as in ENV PATH=/opt/bin:$PATH, and that image may not have been pulled when
 * a job is submitted. So a spec keeps these instructions as lines of text, and the worker applies them to the image's
 * own settings. Two more lines exist: "ESCAPE C" for the directive, and "STEP", which says that a step has run. */
#pragma once

#include "jobs/base/json.h"

/* Starts as {0}, or with the base image's `env`, `workdir` and `user`. Owns its members. */
struct image_settings {
    struct strings env;
    struct strings args;
    char *workdir; /* NULL for / */
    char *user;    /* NULL for root */
    char escape;   /* 0 for a backslash */
    /* What WORKDIR has named since the last step, which the next step makes. Each is "USER PATH". */
    struct strings new_folders;
};

MUST_CHECK bool image_settings_apply(struct image_settings *settings, const char *line, struct error *err);
/* `lines` is an array, or NULL. */
MUST_CHECK bool image_settings_apply_all(struct image_settings *settings, const json_t *lines, struct error *err);
/* Adds what a RUN sees: the ARGs, and the ENVs over them. */
void image_settings_variables(const struct image_settings *settings, struct strings *out);
/* As word_expand, with those variables. */
MUST_CHECK char *image_settings_expand(const struct image_settings *settings, const char *word, struct error *err);
void image_settings_cleanup(struct image_settings *settings);
