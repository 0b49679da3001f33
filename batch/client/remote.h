/* The client layer's second implementation: each operation is a request to `sandbatch serve`, which carries it out as
 * the token's caller (batch/http/operations.c). */
#pragma once

#include "batch/client/client.h"

/* What client_open does for a client with a `server`. */
MUST_CHECK bool remote_open(struct client *client, struct error *err);
