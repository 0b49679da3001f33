/* Writes the marks that runtimes/channel/trace_marks.h describes. */
#pragma once

#include "runtimes/channel/trace_marks.h"

/* Until this is called, trace_mark does nothing. */
void trace_marks_enable(void);
void trace_mark(enum trace_mark mark, unsigned number, const char *text);
