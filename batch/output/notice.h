/* Tells the user something, beside a command's data. */
#pragma once

#include "jobs/result/findings.h"

/* One line on stderr, after "sandbatch: ", made inert. Safe from several threads. */
void notice(const char *format, ...) PRINTF_LIKE(1, 2);
void notice_each(const struct strings *lines);
/* Calls notice. It is the `say` of a struct progress. */
void notice_progress(void *context, const char *line);
/* A line for each of the first few findings whose action is `warned`. */
void notice_warnings(const struct findings *findings);
/* One line that names the files and streams that were changed or left out, or NULL if none was. The caller frees it. */
char *changes_describe(const struct findings *findings);
/* Prints that line, if there is one. */
void notice_changes(const struct findings *findings);
