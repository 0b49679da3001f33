/* The words of a Dockerfile's instruction: quotes, escapes and $VARIABLES, as Docker reads them. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* The limit on one instruction with its here-documents, and on a word once it is expanded. */
enum { INSTRUCTION_BYTES_MAX = 64 * 1024 };

/* Splits at blanks outside quotes. The words keep their quotes and escapes. */
void words_split(const char *text, char escape, struct strings *out);
/* Removes quotes and escapes, and fills in `variables`, a list of NAME=value. The caller frees the result. */
MUST_CHECK char *word_expand(const char *word, char escape, const struct strings *variables, struct error *err);
/* The same for a here-document, in which quotes are ordinary characters. */
MUST_CHECK char *document_expand(const char *text, const struct strings *variables, struct error *err);
/* A word that expands to exactly `text`. The caller frees it. */
char *word_quote(const char *text);
