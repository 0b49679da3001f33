/* The encoding that a file names within itself: in an XML declaration, HTML's <meta>, CSS's @charset, or a script's
 * `coding:` line. */
#pragma once

#include "jobs/base/buffer.h"

/* The first such name near the start of the text, which the caller frees. NULL if there is none, if iconv does not know
 * it, or if it is a form of Unicode. */
char *declared_encoding(const struct buffer *text);
/* Rewrites each declaration to say UTF-8. */
void declare_utf8(struct buffer *text);
