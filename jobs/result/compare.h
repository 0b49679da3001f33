/* Compares what a program printed with what a case expects. */
#pragma once

#include "jobs/base/buffer.h"

enum compare_mode {
    COMPARE_LINES,  /* ignores line ends, blanks at the end of a line, and empty lines at the end */
    COMPARE_EXACT,  /* byte for byte */
    COMPARE_TOKENS, /* word by word, whatever blanks are between them */
};

/* In the order of enum compare_mode, and ending with NULL. */
extern const char *const compare_mode_names[];

struct comparison {
    enum compare_mode mode;
    /* For tokens: how far a decimal number may be from the expected one, either absolutely or relatively. Two whole
     * numbers must still be equal. Negative for none. */
    double tolerance;
    bool quotes; /* a difference may quote the output */
};

/* NULL if they match. Otherwise a phrase about the first difference, which the caller frees. */
char *output_difference(const struct comparison *how, const struct buffer *expected, const struct buffer *output);
