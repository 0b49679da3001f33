/* Builds a root from layers as an overlay file system would show them. Each is unpacked into a folder of its own, and
 * moved over the root once its digests are known.
 *
 * Extended attributes are dropped, and devices and FIFOs are left out. With `keeps_owners`, root gives each file its
 * owner and mode. Any other user can only list those in the root's OWNERS_FILE, for the guest of a root job to apply.
 * Then every file becomes ours, and what the job's user could read in the original stays readable to it. */
#pragma once

#include <time.h>

#include "runtimes/images/image.h"
#include "runtimes/images/tar_input.h"

struct folder_time {
    char *path;
    struct timespec modified;
};

/* Set the first five members, and zero the rest. */
struct stack {
    const char *root;
    const char *upper; /* where one layer is unpacked; on the same file system, and absent between layers */
    int64_t max_bytes;
    const struct progress *progress;
    bool keeps_owners;

    bool can_chown;
    json_t *owners;         /* from a path to its "UID GID MODE" in OWNERS_FILE */
    int64_t size_bytes;     /* of all layers so far */
    bool ended_properly;    /* the last tar had its closing blocks, so it was not cut between two entries */
    struct strings removed; /* paths that the unpacked layer deletes */
    struct strings opaque;  /* folders that it empties */
    struct folder_time *times;
    size_t time_count;
};

/* Unpacks the tar in `fd` into `upper`. Nothing is written outside it, whatever the tar holds. */
MUST_CHECK bool stack_unpack(struct stack *stack, int fd, struct tar_digests *digests, struct error *err);
/* Moves the unpacked layer over the root. */
MUST_CHECK bool stack_merge(struct stack *stack, struct error *err);
/* Gives folders their times, after the last layer. Font and module caches depend on them. */
void stack_finish(const struct stack *stack);
void stack_cleanup(struct stack *stack);
