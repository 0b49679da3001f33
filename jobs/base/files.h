/* Files, folders and descriptors. Everything opened here is close-on-exec. After a failure, errno is that of the system
 * call that failed. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* A sink receives a stream of bytes, one chunk in each call. To stop the stream, it sets `err` and returns false. */
typedef bool sink_fn(void *context, const void *data, size_t size, struct error *err);
/* The context of sink_to_buffer is a struct buffer. That of sink_to_fd is a pointer to a descriptor. */
sink_fn sink_to_buffer, sink_to_fd;
/* Compares the stream with what it reads from a descriptor, and fails if they differ. The context is an int *. */
sink_fn sink_compare_fd;

/* Both carry on after a short transfer or a signal. read_full gives less than `size` only at the end. */
bool write_all(int fd, const void *data, size_t size);
ssize_t read_full(int fd, void *data, size_t size);
/* Reads `fd` to its end. */
MUST_CHECK bool fd_stream(int fd, sink_fn *sink, void *context, struct error *err);
bool fd_set_nonblocking(int fd);
/* Sets `err` from errno, as CODE_DISK_FULL where that is the cause, and returns false. */
bool write_failed(const char *folder, struct error *err);
/* Raises a limit such as RLIMIT_NOFILE as far as this process may. */
void raise_soft_limit(int resource);
/* Whether poll() reports anything within that time. */
bool fd_ready(int fd, short events, int timeout_ms);

/* Appends the file to `out`. More than `max_bytes` is an ERROR_INVALID that names the limit. */
bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err);
/* Creates or truncates. Not durable, and a reader may see half. */
bool file_write(const char *path, const void *data, size_t size, mode_t mode, struct error *err);
/* Writes a setting to a file in /proc or /sys. It makes only system calls, so a forked child may use it. */
bool file_write_setting(const char *path, const char *text);
bool file_exists(const char *path);
bool same_inode(const struct stat *a, const struct stat *b);
/* Appends a line that changes whenever the file is written, replaced or removed. */
void file_append_stamp(struct buffer *out, const char *path);
/* A read-write file in `folder` with no name, so a crash leaves nothing. -1 on failure. */
int file_anonymous(const char *folder, struct error *err);

/* The caller frees the result. */
char *path_join(const char *folder, const char *name);
/* Makes a path absolute without resolving links, so a stored path such as /srv/current/job.yaml follows the link when a
 * deployment changes it. The caller frees the result. */
MUST_CHECK char *path_absolute(const char *path, struct error *err);
/* The absolute path, without . and .., that `path` names from `folder`. The caller frees it. */
char *path_from(const char *folder, const char *path);
/* True for a non-empty relative path with no empty, "." or ".." part. */
bool path_is_plain(const char *path);
/* True for a path that is absolute, or has a ".." part. */
bool path_leaves_folder(const char *path);
/* True if `path` is `folder` or is below it. Only the text is compared. False if either is NULL. */
bool path_is_within(const char *path, const char *folder);
bool path_is_within_any(const char *path, const struct strings *folders);

/* mkdir -p. */
MUST_CHECK bool make_folders(const char *path, mode_t mode, struct error *err);
/* Opens a folder and calls flock() on it. Gives a descriptor that holds the lock until it is closed, or -1. */
int folder_lock(const char *path, int operation);
/* Whether some process holds an exclusive lock on the folder. */
bool folder_is_locked(const char *path);
/* Adds the names in a folder to `out`, sorted. A missing folder is an empty one. */
bool folder_list(const char *path, struct strings *out, struct error *err);
/* rm -rf, to any depth and whatever the modes. Follows no link. A missing path is no error. */
bool remove_tree(const char *path, struct error *err);
/* Like remove_tree, but keeps the folder itself. */
bool folder_empty(const char *path, struct error *err);

/* Fills `out` with `digits` random hex digits and a NUL. */
void random_hex(char *out, size_t digits);
