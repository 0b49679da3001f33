/* SandboxFusion's /run_code, in the terms of jobs. */
#pragma once

#include "batch/http/call.h"

http_handler_fn run_code_answer;
/* Rewrites an error reply to /run_code, even one from the router, into the form that SandboxFusion's clients expect. It
 * leaves other replies alone. */
void run_code_adapt_refusal(struct http_call *call);

/* The job that a request stands for. It removes the request's nulls. */
struct submission *run_code_prepare(const struct envelope *envelope, json_t *request, struct error *err);
/* The file that an item of `fetch_files` names, as a manifest's `artifacts` lists it. NULL if it can name none. */
char *run_code_fetched_path(const json_t *name);
/* The reply for a job that has ended. `fetch_files` is the request's, or NULL. A fault of the runtime is an
 * ERROR_TRANSIENT. */
json_t *run_code_reply(const struct caller *caller, int64_t id, const json_t *fetch_files, struct error *err);
/* The reply for a fault that is not the program's. */
json_t *run_code_fault(const char *message);
