/* What the guest is told about a job. */
#pragma once

#include "runtimes/attempt/attempt.h"

/* Appends the fields of the JOB frame. */
void job_message_write(const struct attempt *attempt, const struct sandbox *box, struct buffer *fields);
