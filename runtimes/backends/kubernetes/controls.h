/* A pod spec cannot express every limit, so the guest is asked to enforce the rest (FRAME_POD in guest/pod.h). A limit
 * that it cannot enforce either is a gap, which the operator must have accepted in config.yaml. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* Sets box->cipher, and appends the guest's answer. ERROR_TRANSIENT if there was none. */
MUST_CHECK bool controls_ask_guest(struct sandbox *box, struct buffer *answer, struct error *err);
/* Fills in the sandbox's `enforced`, `duties` and `runtime_env`. False if a control that the job needs does not hold,
 * and the operator has not accepted that gap. Pure. */
MUST_CHECK bool controls_check(struct sandbox *box, const struct buffer *answer, struct error *err);
