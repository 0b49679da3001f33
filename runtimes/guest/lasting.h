/* Processes that outlast their step in a kept sandbox, such as a server.
 *
 * Once a step has asked for that, the guest no longer kills every process at a step's end or time-out, but only that
 * step's own. They are all but those that were there before it, with their descendants and their sessions. What a
 * lasting process prints after its step is read and dropped, so that it neither blocks nor gets SIGPIPE. */
#pragma once

#include "runtimes/guest/guest.h"

/* Notes the processes that are there already. Does nothing until a step `keeps` its own. */
bool lasting_begin_step(struct guest *guest, bool keeps, struct error *err);
/* Signals the step's own processes, and says whether any was alive. */
bool lasting_signal_step(const struct guest *guest, int signal);
void lasting_kill_step(struct guest *guest);
/* Takes over the pipes of a step that has ended. */
void lasting_adopt_output(struct guest *guest, struct child *child);
/* For when lasting.output_fd is readable. */
void lasting_drop_output(const struct guest *guest);
/* Like link_receive, between steps. Meanwhile it drops output, reaps, and holds the limit on processes. */
bool lasting_receive(struct guest *guest, struct frame *frame, struct error *err);
