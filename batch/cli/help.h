/* --help, written from the tables of command.h. */
#pragma once

#include "batch/command/command.h"

/* The heading of a group of commands; NULL past the last group. */
const char *help_group_title(enum command_group group);
/* Appends a command's help. `path` is how it is called: "sandbatch schedule add". */
void help_append(struct buffer *out, const struct command *command, const char *path);
