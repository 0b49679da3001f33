/* What holds in a pod: the exchange of FRAME_POD with the guest (guest/pod.h), and the gaps that it leaves. */
#pragma once

#include "runtimes/sandbox/backend.h"

/* Sets cell->cipher, and appends the guest's answer. ERROR_TRANSIENT if there was none. */
MUST_CHECK bool controls_ask_guest(struct sandbox *box, struct buffer *answer, struct error *err);
/* Fills in the sandbox's `enforced`, `duties` and `env`. False if a control that the job needs does not hold, and the
 * operator has not accepted that gap. Pure. */
MUST_CHECK bool controls_settle(struct sandbox *box, const struct buffer *answer, struct error *err);
