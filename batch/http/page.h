/* The live page at /, and what its script asks for. Those answers are the page's own, and may change with it. */
#pragma once

#include "batch/http/call.h"

http_handler_fn page_document, page_overview, page_search, page_job, page_review;
