/* Private to store/: who may read and write the store's files. The operator lets a group read the home folder and the
 * database, and every other file that a reader needs follows those two. No file is opened up to anyone
 * who cannot read the database. */
#pragma once

#include <sys/types.h>

#include "jobs/base/error.h"

#define NO_READERS ((gid_t)-1)

/* The group that can read the database in `home`, or NO_READERS. */
gid_t readers_of(const char *home);
/* Lets the group read a file or a folder, if we are able to. */
void readers_admit(gid_t readers, const char *path);
/* Lets the readers of `home` read its blob folder and the files there. Quick when they can already. */
void readers_admit_to_blobs(const char *home);
/* Lets the group of a set-group-ID home folder read a new database. */
void readers_inherit(const char *home);

/* Gives -wal and -shm the database's mode and group. SQLite copies the mode only when it makes them, so they stay
 * read-only when the database no longer is. */
void permissions_follow_database(const char *home);
/* Names the first of the folder, the database, -wal and -shm that we may not write. */
MUST_CHECK bool permissions_allow_writing(const char *home, struct error *err);
