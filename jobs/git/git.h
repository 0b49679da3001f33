/* Asks git about a work tree that nobody trusts. git never sees that repository's configuration or hooks: it runs in
 * a scratch repository of ours, which links only to the index, the refs and the objects. It writes only there. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

enum { GIT_MODE_FILE = 0100644, GIT_MODE_PROGRAM = 0100755, GIT_MODE_LINK = 0120000, GIT_MODE_SUBMODULE = 0160000 };

struct git {
    char *work_tree;
    char *own_folder;       /* its .git, wherever that is */
    char *common_folder;    /* the main repository's .git; differs only for a linked work tree */
    struct strings roots;   /* folders that the repository's files may be in */
    struct buffer settings; /* those of the repository that say how files are read, as lines of [core] */
    char *excludes_file;
    bool ignores_modes;       /* core.fileMode is off */
    bool reads_user_settings; /* for the files that the user's own configuration ignores */
    bool bare;                /* then `work_tree` is the repository itself */
    bool sha256;
    bool reftable;
    char *commit;       /* from git_select, or NULL */
    char *branch;       /* likewise, as refs/heads/NAME */
    struct strings env; /* more variables for git */
    char *program;
    char *scratch;
    int scratch_lock;
    struct buffer entries; /* the index, as `update-index --index-info` takes it */
    struct buffer sparse;  /* the paths that a sparse checkout leaves out */
};

/* `work_tree` may be a bare repository, and has no links in it. The repository must lie below it or one of `roots`,
 * unless it names this work tree as its own. */
MUST_CHECK bool git_open(struct git *git, const char *work_tree, const struct strings *roots, const char *tmp_folder,
                         struct error *err);
/* A scratch repository that borrows nothing. */
MUST_CHECK bool git_open_empty(struct git *git, bool sha256, const char *tmp_folder, struct error *err);
void git_cleanup(struct git *git);

/* Whether that id, which may be NULL, is from a repository that names its objects by SHA-256. */
bool git_is_sha256(const char *object_id);
/* True for a path that has .git as one of its parts. */
bool git_path_is_internal(const char *path);
/* The commit that the work tree is on, for the caller to free. NULL if it has none, or its refs cannot be read. */
char *git_head(const struct git *git);

struct git_file {
    char *path;
    unsigned mode; /* in the index; 0 when it is not tracked */
};

struct git_files {
    struct git_file *items;
    size_t count;
};

/* What is tracked, then what is neither tracked nor ignored. A repository within this one is a single item. */
MUST_CHECK bool git_list_files(struct git *git, struct git_files *out, struct error *err);
void git_files_cleanup(struct git_files *files);
/* Only what is tracked below `folder`, a real path in the work tree, and relative to that. */
MUST_CHECK bool git_list_tracked(const struct git *git, const char *folder, struct strings *out, struct error *err);

/* After git_list_files: writes a new .git with HEAD, the index, the branches, the tags and their objects, and gives
 * its path, which lasts until the cleanup. `excludes` are lines for its info/exclude. The caller frees the result. */
MUST_CHECK char *git_export(struct git *git, const char *excludes, struct error *err);
/* After git_export, whose result is `folder`: sets `found` if its index or a commit has a path that git's `pathspec`
 * matches. */
MUST_CHECK bool git_export_has_path(const struct git *git, const char *folder, const char *pathspec, bool *found,
                                    struct error *err);
