#include "batch/output/notice.h"

#include <string.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    OWNED_MEMORY char *text = xvasprintf(format, arguments);
    va_end(arguments);

    OWNED(buffer) struct buffer line = {0};
    buffer_add(&line, "sandbatch: ");
    text_append_inert(&line, text, strlen(text), false);
    buffer_add(&line, "\n");
    write_all(STDERR_FILENO, line.data, line.size);
}

void notice_warnings(const struct findings *findings)
{
    enum { SHOWN_MAX = 10 };
    size_t count = 0;
    for (const struct finding *item = findings->items; item < findings->items + findings->count; item++)
        if (same_text(item->action, "warned") && count++ < SHOWN_MAX)
            notice("%s: warning: %s", item->source, item->detail);
    if (count > SHOWN_MAX)
        notice("%zu more warnings are among the findings that `sandbatch check` prints", count - SHOWN_MAX);
}
