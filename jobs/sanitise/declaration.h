/* The encoding that a file names within itself: in an XML declaration, HTML's <meta>, CSS's @charset, or a script's
 * `coding:` line. */
#pragma once

#include "jobs/base/buffer.h"

/* The first such name near the start of the text, which the caller frees; else NULL. */
char *declared_encoding(const struct buffer *text);
/* Makes each of them UTF-8. */
void declare_utf8(struct buffer *text);
