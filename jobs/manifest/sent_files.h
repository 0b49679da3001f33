/* How a manifest's files get from a command line to a server.
 *
 * The command line reads the manifest as usual, but packs nothing. It records each answer that path_access.h gives:
 * what a path led to or why it was refused, the names in a folder, the bytes of a file. The server reads the manifest
 * again, and path_access.h gives it the recorded answers. So the path rules are applied on the sender's machine, all
 * other checks on the server, and errors read as they do locally. No path is ever looked up on the server.
 *
 * An entry is a JSON object, with any of these members:
 *   paths          an entry for each path that was looked up from here
 *   named          likewise, for each file that was named on the command line
 *   refusal        {result, code, message} of that look-up
 *   mode, id, size what was found; `id` is the same under all of a file's names
 *   at             where a file's bytes start in the data
 *   names, link    the names in a folder, and a link's target
 *   takes_hidden   the hidden paths that are part of the folder as a build context, as keys; or true for all
 *   repositories   an entry for each way in which a folder is packed as a `repo`: see sent_repository.h
 *   failure        {code, message}: why it could not be read or listed
 *
 * Stored schedules hold entries, so later releases must go on reading these members. */
#pragma once

#include <sys/stat.h>

#include "jobs/base/message.h"
#include "jobs/base/units.h"
#include "jobs/packing/pack.h"

/* Of a whole message that carries files. */
#define SENT_BYTES_MAX (256 * MIB)
#define SENT_HEAD_BYTES_MAX (16 * MIB)

struct sent_files {
    bool recording;
    const char *tmp_folder;
    struct message message; /* when they are read back; borrowed */

    /* While they are recorded. */
    struct buffer data;
    json_t *seen;   /* by a file's identity: {id}, and `at` once it has been read */
    bool too_large; /* some bytes did not fit */
};

/* The member `key` of the entry's object `table`. It is made while recording, and else may be NULL. */
json_t *sent_entry(const struct sent_files *sent, json_t *entry, const char *table, const char *key);
/* The `id` of the file that has this file_identity, on either side. */
int64_t sent_id(const struct sent_files *sent, const char *identity);

/* Recording. */

void sent_record_status(struct sent_files *sent, json_t *entry, const struct stat *status);
void sent_record_bytes(struct sent_files *sent, json_t *entry, const void *data, size_t size);
/* Reads `fd` to its end. */
MUST_CHECK bool sent_record_stream(struct sent_files *sent, json_t *entry, int fd, struct error *err);
/* The same for an open file, whose bytes are sent only once, and which is left at its start. An .npmrc is sent
 * without its logins. */
MUST_CHECK bool sent_record_file(struct sent_files *sent, json_t *entry, const char *path, int fd, struct error *err);
MUST_CHECK bool sent_record_pack(struct sent_files *sent, json_t *entry, const struct pack *pack, struct error *err);
/* Returns false. Does nothing else without an entry. */
bool sent_record_failure(json_t *entry, const struct error *err);
void sent_files_cleanup(struct sent_files *sent);

/* Reading back. Nothing in an entry is trusted. */

/* Sets the error that a `refusal` or a `failure` holds. Returns false. */
bool sent_error(const json_t *recorded, struct error *err);
struct stat sent_status(const json_t *entry);
/* The member, or NULL with the failure that was recorded in its place. */
json_t *sent_member(const json_t *entry, const char *key, struct error *err);
/* Borrows the entry's bytes. NULL on failure. */
const char *sent_bytes(const struct sent_files *sent, const json_t *entry, size_t *size, struct error *err);
/* A nameless file with those bytes; -1 on failure. */
int sent_open(const struct sent_files *sent, const json_t *entry, struct error *err);
