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
