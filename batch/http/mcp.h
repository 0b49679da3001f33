/* /mcp: the Model Context Protocol over Streamable HTTP. A reply is one JSON message where that is all there is to say,
 * and else a stream of events. There is no GET, as the server has nothing to say unasked. */
#pragma once

#include "batch/http/call.h"

http_handler_fn mcp_post;
http_handler_fn mcp_delete;
