/* Private to the submission*.c files. A command line records a submission for a server, and the server reads that
 * recording back with submission_add_sent. sent_files.h describes the format. */
#pragma once

#include "jobs/manifest/submission_reader.h"

/* Like submission_read, but records the manifest and every file that it names. A mistake in the manifest only ends the
 * recording: the server reaches the same mistake, and reports it. */
MUST_CHECK bool submission_record(struct submission *submission, const char *label, const char *text, size_t size,
                                  const struct request *request, struct path_access *paths, struct error *err);
