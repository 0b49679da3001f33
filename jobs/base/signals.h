/* Turns the signals that ask a program to end into something to poll. */
#pragma once

#include "jobs/base/error.h"

/* Blocks SIGINT, SIGTERM and SIGHUP (unless nohup ignores it). Call it before any thread starts. -1 on failure. */
int signals_open(struct error *err);
/* The next signal that has arrived, or 0. */
int signals_take(int fd);
/* Whether one has arrived, which is left to be taken. */
bool signals_pending(void);
