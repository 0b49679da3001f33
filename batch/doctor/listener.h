/* A socket on the host's loopback that no job should be able to reach. What arrives waits in the kernel's queue. */
#pragma once

#include "jobs/base/error.h"

/* `type` is SOCK_STREAM or SOCK_DGRAM. -1 on failure. */
int listener_open(int type, int *port, struct error *err);
/* Whether anything with the token in it has arrived. Other programs' traffic does not count. */
bool listener_received(int fd, int type, const char *token);
