/* Wakes other processes when the store changes, so that nobody polls. Each listener has a FIFO in the home
 * folder. A ring is a hint to look at the store again, and says nothing more. */
#pragma once

#include "jobs/base/error.h"

enum bell_kind {
    BELL_WORK,   /* a job may be claimable; or a cancel, a schedule, a kept sandbox or a notification is new */
    BELL_RESULT, /* a job's status changed */
};

struct bell;

/* Listen first and look at the store second, and no change is missed. */
struct bell *bell_listen(const char *home, enum bell_kind kind, struct error *err);
/* Readable once the bell has rung, until bell_clear. */
int bell_fd(const struct bell *bell);
void bell_clear(struct bell *bell);
void bell_close(struct bell *bell);
DEFINE_OWNED(bell, struct bell, bell_close)

/* Never blocks. Removes the FIFOs of dead listeners. */
void bell_ring(const char *home, enum bell_kind kind);
