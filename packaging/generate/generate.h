/* Writes man pages and completions from the program's own tables of commands, while it is built. */
#pragma once

#include "batch/command/command.h"

/* Each appends its text for one command. `path` is how the command is called: "sandbatch schedule add". */
typedef void writer_fn(struct buffer *out, const struct command *command, const char *path);
/* A whole page in roff. */
writer_fn man_append_page;
/* An arm of the `case` in completion.bash, and in completion.zsh. */
writer_fn bash_append_arm, zsh_append_arm;

/* A command's page: "sandbatch-schedule-add". The caller frees it. */
char *man_name(const char *path);
