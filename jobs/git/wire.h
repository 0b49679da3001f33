/* The two answers of a git server over HTTP, in the protocol's version 0, which every server speaks. Pure functions.
 *
 * git itself never opens the connection: the gateway does, so that it alone has the login and checks each address. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* What GET info/refs?service=git-upload-pack says. Starts as {0}. */
struct advertisement {
    struct strings names; /* of the refs, such as refs/heads/main. Those that git would refuse are left out. */
    struct strings ids;   /* one for each name */
    struct strings capabilities;
};

MUST_CHECK bool advertisement_read(const char *data, size_t size, struct advertisement *out, struct error *err);
/* The branch that the server's HEAD names, or NULL. Borrowed. */
const char *advertisement_head(const struct advertisement *advertised);
void advertisement_cleanup(struct advertisement *advertised);

/* The body for POST git-upload-pack, which asks for `wants` less what `haves` reach. The caller frees it. */
char *upload_pack_request(const struct advertisement *advertised, const struct strings *wants,
                          const struct strings *haves);
/* Sets *offset to where the pack starts in the answer, of which `data` is the first part. */
MUST_CHECK bool upload_pack_find(const char *data, size_t size, size_t *offset, struct error *err);
