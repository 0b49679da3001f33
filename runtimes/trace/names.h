/* How a trace spells files and errors. The caller frees the results. */
#pragma once

/* The absolute path, without "." and "..". No link is followed. Both arguments may be NULL. */
char *name_of_file(const char *folder, const char *path);
/* ENOENT, or "errno 133" for a rare one. */
char *name_of_error(int number);
