/* What the guest is told about a job. */
#pragma once

#include "runtimes/attempt/attempt.h"

/* The time limit of the compiler, or of the command. */
int64_t job_timeout_ms(const struct spec *spec, bool compiling);

/* Appends the fields of the JOB frame. */
/* With `compiling` it is for the spec's compiler, which has no stdin, no network and no artifacts. */
void job_message_write(const struct attempt *attempt, const struct sandbox *box, bool compiling, struct buffer *fields);
