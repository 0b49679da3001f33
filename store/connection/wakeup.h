/* Wakes other processes when the store changes, so that nobody polls. Each listener has a FIFO in the home
 * folder. A wake-up is a hint to look at the store again, and says nothing more. */
#pragma once

#include "jobs/base/error.h"

enum wakeup_kind {
    WAKE_WORK,   /* a job may be claimable; or a cancel, a schedule, a kept sandbox or a notification is new */
    WAKE_RESULT, /* a job's status changed */
};

struct wakeup;

/* Listen first and look at the store second, and no change is missed. */
struct wakeup *wakeup_listen(const char *home, enum wakeup_kind kind, struct error *err);
/* Readable once a wake-up has come, until wakeup_clear. */
int wakeup_fd(const struct wakeup *wakeup);
void wakeup_clear(struct wakeup *wakeup);
void wakeup_close(struct wakeup *wakeup);
DEFINE_OWNED(wakeup, struct wakeup, wakeup_close)

/* Never blocks. Removes the FIFOs of dead listeners. */
void wakeup_send(const char *home, enum wakeup_kind kind);
