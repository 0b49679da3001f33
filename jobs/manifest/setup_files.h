/* The host's files that a set-up gets, as they are found while its requirements and package.json are read. */
#pragma once

#include "jobs/manifest/path_access.h"

/* Starts as {0}, with `paths` set. */
struct setup_files {
    const struct path_access *paths;
    struct strings taken;       /* as `code` would list them */
    struct buffer index_text;   /* the text of those that may name an index: requirements and .npmrc */
    struct strings index_files; /* where those and the lock files are in the sandbox */
    char *first_remote;         /* the first package that only an index can give, or NULL */
    size_t read_count;
};

/* `type` is S_IFREG or S_IFDIR. False too for what may not be read. */
bool setup_file_exists(const struct setup_files *files, const char *path, mode_t type);
MUST_CHECK bool setup_file_read(struct setup_files *files, const char *path, struct buffer *out, struct error *err);
/* Gives a file or a folder to the set-up. */
void setup_file_take(struct setup_files *files, const char *path);
/* Whether a package is given by its path, and not by a name or a URL. */
bool setup_package_is_local(const struct setup_files *files, const char *package);
void setup_note_remote(struct setup_files *files, const char *package);
void setup_files_cleanup(struct setup_files *files);

/* Where `code` puts a file in the sandbox. The caller frees the result. */
char *path_in_sandbox(const char *path);
/* The path of `name` in the folder of `file`. The caller frees the result. */
char *path_beside(const char *file, const char *name);
