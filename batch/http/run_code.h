/* SandboxFusion's /run_code, in the terms of jobs. */
#pragma once

#include "batch/http/call.h"

http_handler_fn run_code_answer;

/* The job that a request stands for. It removes the request's nulls. */
struct submission *run_code_prepare(const struct envelope *envelope, json_t *request, struct error *err);
/* The reply for a job that has ended. `fetch_files` is the request's, or NULL. */
json_t *run_code_reply(const struct caller *caller, int64_t id, const json_t *fetch_files, struct error *err);
/* The reply for a fault that is not the program's. */
json_t *run_code_fault(const char *message);
