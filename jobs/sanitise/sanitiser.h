/* Turns one input into clean UTF-8 as it streams by, in constant memory. Binary data passes unchanged. So does a
 * patch, in which what would have been removed is flagged. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/result/findings.h"
#include "jobs/sanitise/detect.h"

struct input_format {
    enum input_type type;
    const char *encoding; /* NULL for UTF-8; a byte order mark overrules it */
    enum input_type hint; /* what its name suggests */
};

struct sanitiser;

struct sanitiser *sanitiser_new(struct input_format format, sink_fn *sink, void *context);
/* The context is the sanitiser. An ERROR_INVALID gives the line and the remedy. */
sink_fn sanitiser_write;
/* Ends the input, and adds a finding about `source` for each kind of change. */
MUST_CHECK bool sanitiser_finish(struct sanitiser *sanitiser, const char *source, struct findings *findings,
                                 struct error *err);
/* Known before the sink is first called. */
bool sanitiser_passes_binary(const struct sanitiser *sanitiser);
/* True once it has finished a patch that sanitising as text would have changed or refused. */
bool sanitiser_flagged_patch(const struct sanitiser *sanitiser);
void sanitiser_free(struct sanitiser *sanitiser);
DEFINE_OWNED(sanitiser, struct sanitiser, sanitiser_free)
