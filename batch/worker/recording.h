/* Gets what a slot has done into the store, through a full disk and other faults. A job that has run is not run
 * again because its result could not be written, and is not left `running` either. */
#pragma once

#include "batch/worker/event_log.h"

/* Writes to the store. `may_shed` means that the disk has no room for all of it, so the function should write less or
 * fail. */
typedef bool record_fn(struct slot *slot, void *context, bool may_shed, struct error *err);

/* Holds a job back while the disk is so full that its sandbox could not start, nor its result be recorded. */
void record_await_room(struct slot *slot);
/* Repeats a write until it succeeds. False if the worker ends first. The next worker then recovers the job. */
bool record_patiently(struct slot *slot, record_fn *write, void *context);
/* Stores the events, and ends the claim with `outcome`. */
void record_ending(struct slot *slot, struct event_log *events, struct outcome *outcome);
