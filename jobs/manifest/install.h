/* Writes the shell scripts that run pip and npm in a sandbox, from the functions of install.sh. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

/* Starts a script. `indexes` may have the URLs "pip_index" and "npm_registry", or be NULL. Adds their hosts to `hosts`,
 * unless that is NULL. */
MUST_CHECK bool install_script_begin(struct buffer *script, const json_t *indexes, struct strings *hosts,
                                     struct error *err);
/* Appends a space, and the word in quotes. */
void install_script_quote(struct buffer *script, const char *word);
/* Appends a line: `start` as it is, and then the word in quotes. */
void install_script_add_word(struct buffer *script, const char *start, const char *word);
/* Appends a line: `start` as it is, and then each of `words`, which may be NULL, quoted. */
void install_script_add(struct buffer *script, const char *start, const struct strings *words);
