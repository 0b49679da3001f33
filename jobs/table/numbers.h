/* Numbers as spreadsheets and people write them: 1,234.5 and 1.234,5, (12), 12-, $5, 7%. */
#pragma once

#include <stdbool.h>

enum { NUMBER_BYTES_MAX = 120 };

struct number {
    char plain[NUMBER_BYTES_MAX]; /* as C reads it */
    const char *unit;             /* a currency's sign or %, or NULL; the same unit has the same address */
    bool whole;
    bool plus;    /* it was written with one, as a telephone number is too */
    bool is_code; /* 007, or more digits than a number keeps */
};

/* Reads a cell in which `decimal_mark` is '.' or ','. The other may group thousands, as may a space or an apostrophe.
 */
bool number_read(const char *cell, char decimal_mark, struct number *out);
/* With either mark. */
bool cell_is_number(const char *cell);
/* NA, null, a dash, #DIV/0! and their like. */
bool cell_is_missing(const char *cell);
