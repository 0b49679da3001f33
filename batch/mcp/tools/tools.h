/* The built-in tools. ../tools.json describes each, and ../toolbox.c names them. */
#pragma once

#include "batch/client/made_tools.h"
#include "batch/mcp/call.h"

/* one_shot.c */
tool_fn tool_execute_python, tool_run_sqlite_query, tool_render_graphviz;
/* Submits one of python/'s scripts to a fresh sandbox, with `request` as JSON on its stdin. */
MUST_CHECK bool script_submit(struct call *call, json_t *manifest, const char *script, const json_t *request,
                              const struct attachment *attachments, size_t count, int64_t *id, struct error *err);

/* kept.c */
tool_fn tool_run_command, tool_read_file, tool_write_file, tool_list_files, tool_install_package, tool_close_sandbox;
/* Submits a step to the sandbox that the call names. */
MUST_CHECK bool step_submit(struct call *call, json_t *manifest, struct request step, int64_t *id, struct error *err);

/* queue.c */
tool_fn tool_submit_job, tool_get_job, tool_list_jobs, tool_cancel_job, tool_read_artifact, tool_query_results;

/* made.c */
tool_fn tool_create_tool, tool_delete_tool;
MUST_CHECK bool made_tool_run(struct call *call, const struct made_tool *tool, struct error *err);
