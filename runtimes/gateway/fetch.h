/* Downloads a url input, or makes one request to a git server. */
#pragma once

#include "runtimes/gateway/ledger.h"

/* Fetches the rules' URL into `file_fd`, and verifies it. It gives up when the peer of the socket `host_fd` goes. */
MUST_CHECK bool fetch_run(const struct rules *rules, struct ledger *ledger, int host_fd, int file_fd,
                          struct buffer *final_url, struct error *err);
