/* Speaks HTTP, through libmicrohttpd, and hands each request to the router. */
#pragma once

#include "batch/http/call.h"

struct daemon;

/* Takes `listen_fd`. The PEM texts are NULL for plain HTTP. They and the server must outlive it. */
struct daemon *daemon_start(struct http_server *server, int listen_fd, const char *certificate, const char *key,
                            struct error *err);
/* Cuts off the clients that are too slow. Call it about once a second. */
void daemon_cut_slow_clients(struct daemon *daemon);
/* Gives the replies under way a few seconds, and closes every connection. Call it once the server has drained. */
void daemon_stop(struct daemon *daemon);
