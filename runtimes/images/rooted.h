/* Files in an unpacked image, whose links are followed as if its folder were "/". Nobody else may be changing it. */
#pragma once

#include "jobs/base/error.h"

/* The host's path for `path`: below `root`, with no ".." and no link in it. A link in the last part stays unless
 * `follow_last`. Parts that do not exist are kept. The caller frees the result. */
char *rooted_path(const char *root, const char *path, bool follow_last, struct error *err);
/* Makes the missing folders above a result of rooted_path, open to all whatever the umask. */
MUST_CHECK bool rooted_make_parents(const char *host_path, struct error *err);
/* Replaces whatever is at `path` with a file that all may read. */
MUST_CHECK bool rooted_write(const char *root, const char *path, const char *text, struct error *err);
/* False for a link to a folder. */
bool is_real_folder(const char *host_path);
/* Whether the folder has anything of that name, a broken link too. */
bool folder_has(const char *folder, const char *name);
/* Makes one folder that all may read, whatever the umask. */
MUST_CHECK bool make_open_folder(const char *path, struct error *err);

/* The top-level folders, such as "proc", that every root has, and those of them that are always empty. Both end with
 * NULL. */
extern const char *const mount_points[], *const kernel_folders[];
