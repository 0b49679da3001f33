/* Reads a command line against the tables of command.h. */
#pragma once

#include "batch/command/command.h"

/* The program itself, as the command whose subcommands are all the others. */
extern const struct command program_command;

/* Fills in all of `call` but the config and the store, and adds the command's name to `path` ("sandbatch schedule
 * add"). `words` ends with NULL and must outlive the call. With --help or --version, no arguments are required.
 * After a failure call->command is the last command that was recognised. */
MUST_CHECK bool command_line_parse(char *const *words, struct invocation *call, struct buffer *path, struct error *err);
