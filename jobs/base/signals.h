/* Delivers the signals that ask a program to end through a descriptor, which can be polled. */
#pragma once

#include "jobs/base/error.h"

/* Blocks SIGINT, SIGTERM and SIGHUP (unless nohup ignores it), and returns the descriptor, or -1 on failure. Call it
 * before any thread starts. */
int signals_open(struct error *err);
/* The next signal that has arrived, or 0. */
int signals_take(int fd);
/* Whether such a signal has arrived. The signal stays pending for signals_take. */
bool signals_pending(void);
