/* What a replay cannot take from the store: its image, and the host's folders. */
#pragma once

#include "batch/worker/internal.h"

/* After an attempt. For a job with a recorded service it notes the image's stamps in the outcome, and for a replay it
 * adds a finding for each thing that has changed since the recorded run. */
void replay_note_changes(struct slot *slot, struct outcome *outcome);
