/* What the guest is told about a job. */
#pragma once

#include "runtimes/attempt.h"

/* Appends the fields of the JOB frame. */
void briefing_write(const struct attempt *attempt, const struct sandbox *box, struct buffer *fields);
