#include "runtimes/guest/trace_marks.h"

#include <fcntl.h>

#include "jobs/base/memory.h"

static bool enabled;

void trace_marks_enable(void)
{
    enabled = true;
    trace_mark(MARK_ALIVE, 0, "");
}

void trace_mark(enum trace_mark mark, unsigned number, const char *text)
{
    if (!enabled)
        return;
    OWNED_MEMORY char *line = xasprintf("%c%u %s", mark, number, text);
    (void)openat(TRACE_MARK_FD, line, O_RDONLY | O_CLOEXEC);
}
