/* The routes that submit, list, show and steer jobs. */
#pragma once

#include "batch/http/call.h"

http_handler_fn http_submit, http_list, http_show, http_cancel, http_retry, http_approve, http_reject;
