/* Tells what kind of data an input holds when its manifest does not say. */
#pragma once

#include "jobs/base/memory.h"

enum input_type { INPUT_DETECT, INPUT_TEXT, INPUT_JSON, INPUT_JSONL, INPUT_BINARY, INPUT_PATCH };

/* In the order of the enum, and ending with NULL. */
extern const char *const input_type_names[];

/* By the file name's extension; INPUT_DETECT when that does not tell. */
enum input_type type_from_name(const char *name);
/* True when a file starts as the output of `git diff` or `git format-patch` does. */
bool looks_like_patch(const char *start);
/* True when the start of a file is that of a known binary format, or unlike text in any 8-bit encoding. `whole` says
 * that the file ends there. */
bool looks_binary(const void *start, size_t size, bool whole);
