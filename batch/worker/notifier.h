/* Tells the operator's on_finish command of each finished job, at least once, on a thread of its own. */
#pragma once

#include "jobs/policy/config.h"
#include "store/connection/store.h"

struct notifier;

struct notifier *notifier_start(const struct config *config, struct store *store, const char *owner, struct error *err);
/* Delivers what is due and then ends, unless `at_once`, which leaves the rest to the next worker. */
void notifier_finish(struct notifier *notifier, bool at_once);
