/* A back end whose sandboxes are threads that speak the guest's protocol and run nothing. The unit tests are linked so
 * that it stands in for every runtime from fake_begin to fake_end; nothing that ships contains it.
 *
 * A job's command says what its sandbox reports:
 *   [echo, TEXT]   TEXT on stdout, and code 0
 *   [exit, N]      code N
 *   [hold, NAME]   NAME on stdout, then nothing until fake_release(NAME), and code 0
 *   [die, NAME]    nothing: the channel closes */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FAKE_WEIGHT_BYTES (INT64_C(32) << 20) /* the memory that each sandbox is seen to use */

enum fake_number {
    /* To read. */
    FAKE_STARTS, /* calls of `start`, whatever came of them */
    FAKE_ALIVE,  /* sandboxes that have started, and are not destroyed */
    FAKE_MOST_ALIVE,
    FAKE_DESTROYED,
    FAKE_RUNNING, /* jobs */
    FAKE_MOST_RUNNING,
    /* To set. The first three count down. */
    FAKE_FAILING_STARTS,
    FAKE_TRANSIENT_STARTS,
    FAKE_FAILING_DESTROYS, /* such a sandbox counts as alive until it is swept */
    FAKE_SILENT,           /* not 0: new guests never answer */
    FAKE_NUMBER_COUNT,
};

void fake_begin(void);
/* False if a sandbox is left. */
bool fake_end(void);

int64_t fake_get(enum fake_number which);
void fake_set(enum fake_number which, int64_t value);
/* Fails the test unless the number has that value within a minute. */
void fake_await(enum fake_number which, int64_t value);
/* Lets every job that holds under that name end, now or later. */
void fake_release(const char *name);
/* Ends every guest, as if from outside. */
void fake_kill_all(void);
/* The last word of each command that has started, in order, with spaces between. Valid until the next call. */
const char *fake_history(void);
