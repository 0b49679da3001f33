/* The guest's end of the gateway: listeners on loopback, whose connections become streams on the channel. It only
 * accepts and says which port, or which name and port; the gateway decides what each may reach.
 *
 * For clients that know no proxy it is also the sandbox's name server. An allowed name gets a loopback address of its
 * own, and listeners on that; any other does not exist. No name is looked up outside until the job connects to it. */
#pragma once

#include "runtimes/channel/streams.h"

enum { PORTS_LISTENERS_MAX = 400, PORTS_POLL_MAX = PORTS_LISTENERS_MAX + STREAMS_MAX };

/* Starts as {0}, and lasts from one job to the next. While closed, every function below is a quick no-op. */
struct ports {
    struct streams streams;
    struct listener {
        int fd;
        int port;
        enum listener_kind { LISTENER_GATEWAY, LISTENER_NAMED, LISTENER_DNS } kind;
    } listeners[PORTS_LISTENERS_MAX];
    size_t listener_count;
    struct strings allow;       /* host patterns */
    struct strings named_ports; /* the ports that a name may get */
    struct strings names;       /* in the order of their addresses */
    int refused_lookups;
    int64_t accepted_connections;
};

/* Listens on each `listen` field of a job, and writes the helper for Node to the path in its `node_helper` field.
 * It serves the names that match its `allow` fields, on its `named_port` fields, where the runtime lets it.
 * Call it before the command starts. Descriptors are close-on-exec. */
bool ports_open(struct ports *ports, struct channel *channel, const struct buffer *job_fields, struct error *err);
/* Fills in at most PORTS_POLL_MAX entries, and says how many. */
size_t ports_poll_set(const struct ports *ports, struct pollfd *fds);
/* Takes those entries back after poll(). It queues frames on the channel. */
void ports_serve(struct ports *ports, const struct pollfd *fds, size_t count);
/* Closes every listener and connection, at the job's end. It sends nothing, so a forked child may call it too. */
void ports_close(struct ports *ports);
