/* Tells the logins in an .npmrc from its other lines. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* Both refuse what is not text, or is larger than 1M. */
MUST_CHECK bool npmrc_check_text(const char *path, const struct buffer *text, struct error *err);
MUST_CHECK bool npmrc_read_text(int fd, const char *path, struct buffer *out, struct error *err);
/* False for a comment, and for a login even if it comes from a variable. */
bool npmrc_is_setting(const char *line);
/* Appends the lines that hold no login. True if it left any out. */
bool npmrc_without_logins(const char *text, struct buffer *out);
