/* The store's figures, in Prometheus's text format. */
#pragma once

#include "batch/client/client.h"

MUST_CHECK bool metrics_write(const struct client *client, struct buffer *out, struct error *err);
