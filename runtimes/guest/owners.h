/* Changes who owns the image's files, in the overlay of one sandbox. */
#pragma once

#include "jobs/base/error.h"

/* An image that was imported without privileges lists the owners and modes that its files could not be given. Each
 * record is "UID GID MODE PATH", with the mode in octal, and ends with a NUL. */
#define OWNERS_FILE "/.sandbatch-owners"

/* Applies that list, if there is one. Each file in it is copied to the upper layer. */
MUST_CHECK bool owners_restore(struct error *err);
/* Gives an ordinary job the folders below its workdir, so that its code can land in them. It passes over the folders
 * that are not open to all, and node_modules and hidden folders, which are large. */
void owners_give_folders(const char *workdir);
