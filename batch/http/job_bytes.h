/* The routes that stream what a job made. A browser never shows it as a page: logs are plain text, an artifact is a
 * download, and http_reply_finish forbids sniffing and scripts. */
#pragma once

#include "batch/http/call.h"

http_handler_fn http_logs, http_artifact;
