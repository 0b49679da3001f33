/* Keeps deliveries off the disk beneath a mount point. An unmounted mount point looks like any empty folder, so the
 * store remembers which mount point each delivery folder was on. */
#pragma once

#include "store/connection/store.h"

/* Fails while the file system that the folder was last seen on is not mounted. */
MUST_CHECK bool delivery_mount_check(struct store *store, const char *folder, struct error *err);
/* Records the file system that the folder is on now. */
MUST_CHECK bool delivery_mount_remember(struct store *store, const char *folder, struct error *err);
