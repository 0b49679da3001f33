/* Submits jobs that a command or a tool made up. */
#pragma once

#include "store/queue/submit.h"

/* `request` may leave `manifest` NULL: it is taken from the JSON. */
struct submission *request_prepare(const struct envelope *envelope, const json_t *manifest, struct request request,
                                   struct error *err);
