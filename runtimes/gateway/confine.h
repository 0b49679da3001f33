/* The gateway holds credentials and parses a job's bytes, so it gives up what it no longer needs. */
#pragma once

#include "jobs/base/error.h"

/* Leaves root and every capability, and installs gateway_calls.json as a seccomp filter. It cannot be undone. Call it
 * before any thread is started, and after reading the files that only the operator can. */
MUST_CHECK bool gateway_confine(struct error *err);
