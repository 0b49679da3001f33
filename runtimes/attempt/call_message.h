/* News of service calls, between the gateway and whoever records them. It has a socket of its own, apart from the
 * relay's, so that its host end may wait for the store.
 *
 * A message is STREAM_DATA frames, whose stream number says which text they add to, and a STREAM_END with the facts. */
#pragma once

#include "jobs/result/service_call.h"
#include "runtimes/channel/frame.h"

/* The socket's number in the gateway. */
enum { GATEWAY_CALLS_FD = 3 };

/* Waits until it is written. False when the other end has gone. */
bool call_message_send(struct channel *channel, struct service_call *call);
/* Adds a frame to a call that started as {0}. FRAME_MISSING means that more must follow. */
enum frame_status call_message_take(struct service_call *call, const struct frame *frame);
