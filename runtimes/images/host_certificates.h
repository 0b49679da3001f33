/* The certificate authorities of the `host` image. The host's own folder also holds whatever was added on this machine:
 * a site's authorities, and at times a server's key. So the image's folder is made anew, from those of Mozilla's public
 * authorities that the host trusts. */
#pragma once

#include "jobs/base/error.h"

#define CERTIFICATES_FOLDER "/etc/ssl/certs"

/* Writes OpenSSL's links, the bundle and Java's key store below `root`. It writes nothing on a host that lacks Debian's
 * ca-certificates package. `host` is as in host_settings.h. */
MUST_CHECK bool host_certificates_write(const char *host, const char *root, struct error *err);
