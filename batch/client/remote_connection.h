/* The command line's connection to a server. It sends one message and gets one back, and sends it again after a
 * dropped connection or a restart of the server. The token goes only to the given address: never after a redirect, and
 * without TLS only over loopback or a Unix socket. Not for several threads at once. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/base/message.h"

struct remote_settings {
    const char *url;     /* http://, https:// or unix:PATH */
    const char *token;   /* as the user gave it, perhaps with blanks around it */
    const char *ca_file; /* or NULL for the system's certificates */
};

struct remote_connection;

/* Checks the settings, and loads libcurl. It connects at the first request. */
struct remote_connection *remote_connect(const struct remote_settings *settings, struct error *err);
void remote_disconnect(struct remote_connection *connection);

struct remote_request {
    const char *operation;
    bool changes;     /* the server then carries it out once, however often it is sent */
    json_t *head;     /* taken */
    const char *data; /* or NULL */
    size_t size;
    int stop_fd;   /* or 0. When it is readable the request is given up, and `stopped` is set. */
    sink_fn *sink; /* gets the reply's data, each byte once; or NULL */
    void *context;
    bool stopped;
};

/* The reply's head, which the caller owns. A refusal gives the server's own error. */
json_t *remote_send(struct remote_connection *connection, struct remote_request *request, struct error *err);
