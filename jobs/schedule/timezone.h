/* IANA time zones, read from the system's TZif files (RFC 8536). libc can only be asked about a zone through the
 * environment, which a process with threads must not change. Times here are seconds, as in those files. */
#pragma once

#include "jobs/base/error.h"

/* Read-only once loaded. */
struct zone;

/* NULL and "UTC" need no file. An unknown name is an ERROR_INVALID. */
struct zone *zone_load(const char *name, struct error *err);
/* From a TZif file's bytes; NULL if they are not one. */
struct zone *zone_parse(const void *data, size_t size);
void zone_free(struct zone *zone);
DEFINE_OWNED(zone, struct zone, zone_free)

/* A stretch of time in which the clocks are not changed. Local time is UTC plus the offset. */
struct zone_period {
    int64_t since_s; /* INT64_MIN for the first */
    int64_t until_s; /* exclusive; INT64_MAX for the last */
    int64_t offset_s;
};

struct zone_period zone_period_at(const struct zone *zone, int64_t epoch_s);
