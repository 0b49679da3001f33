/* The gateway as a whole. The host sends FIELDS `orders` and `policy` (see rules.h), then BOOT.
 *
 *   for a job:  READY; stream frames both ways until the host sends STOP
 *   for a url:  the content as STREAM_DATA; then STREAM_END
 *
 * GATEWAY_EVENT frames (fields `kind`, `detail`, and `refused` with the host or `over_budget` with the budget) come in
 * between. A FAULT (fields `kind` and `message`, as in struct error) ends it early. */
#pragma once

#include <stdbool.h>

/* Serves the non-blocking socket to the end, and confines the process once it has its orders. False after a fault.
 * Threads may still be running when it returns, in a name look-up that nothing can interrupt, so the caller must exit
 * without running exit handlers. */
bool gateway_run(int channel_fd);
