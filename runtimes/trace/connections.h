/* Names the hosts behind a job's connections. gVisor knows which process connected to which loopback port, the guest
 * which of the gateway's streams each connection to that port became, and the gateway where each stream led. A port
 * accepts connections in the order in which they were made, and that order joins the three. */
#pragma once

#include "runtimes/trace/rows.h"

struct connections {
    json_t *made;    /* ADDRESS:PORT -> an array of [pid, time] */
    json_t *streams; /* ADDRESS:PORT -> an array of stream numbers */
    size_t made_count, stream_count;
};

/* For a connection that did not fail. False if there are too many, and the caller must count it by its address. */
bool connections_note_made(struct connections *connections, const char *address, int pid, int64_t time_ms);
void connections_note_stream(struct connections *connections, const char *address, int64_t stream);
/* Counts them all as accesses. `destinations` is that of struct gateway_link, or NULL. */
void connections_count(const struct connections *connections, const json_t *destinations, struct rows *rows);
void connections_cleanup(struct connections *connections);
