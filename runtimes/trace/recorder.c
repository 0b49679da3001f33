/* The recorder follows every live process of a sandbox. All that they do is the job's, with two exceptions: the guest,
 * and the helpers that it marks as its own, such as a waiting interpreter until it gets a job. Whatever has been
 * recorded when a job ends is that job's, as its processes end with it unless a kept sandbox keeps them.
 *
 * A row stands for a program. A process that has only forked is a copy of its parent's program, and what it does is
 * put down to that program until it starts one of its own. */
#include "runtimes/trace/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "jobs/base/files.h"
#include "runtimes/channel/trace_marks.h"
#include "runtimes/guest/defaults.h"
#include "runtimes/trace/connections.h"
#include "runtimes/trace/names.h"
#include "runtimes/trace/points.h"

enum { LIVE_MAX = 8192, WRITTEN_BYTES = 4 * 1024 * 1024 };
#define NAME_SERVER "127.0.0.1:53"

struct live_process {
    int pid;
    int program_pid; /* of the program that it is, or is a copy of; 0 for a copy of the guest */
    int parent_pid;  /* of the program that started that one */
    int row;         /* its own program's in this job's trace, or NO_ROW */
    bool is_helper;
    bool is_adopted;    /* an interpreter of ours that runs a job's command */
    bool exec_reported; /* a POINT_EXEC has come, and its POINT_EXEC_RETURN has not */
    enum wall wall;
    struct wall_met met; /* its last one, with a target that has not passed the guardrails */
};

struct recorder {
    struct strings watched_folders;
    json_t *written; /* as keys, the files outside those folders that a job has written: they are not the image's */
    size_t written_bytes;
    json_t *guardrails;
    int guest_pid; /* 0 until its first mark */
    enum child_role child_role;
    int interpreter_pid; /* of the last helper or session that the guest started */
    char *interpreter_path, *interpreter_cwd;
    struct live_process *live;
    size_t live_count;
    struct live_process stranger; /* stands in for a process that `live` has no room for */
    uint32_t dropped_count, reported_dropped_count;
    int64_t point_count, time_ms; /* of the last point */

    /* The current job's. */
    struct strings command;
    struct rows rows;
    struct connections connections;
    struct wall_met walls[WALL_COUNT];
    int lookup_pid; /* the last to connect to the name server */
    int64_t unreadable_count, unreported_opens;
};

/* Processes. */

static struct live_process *find_process(struct recorder *recorder, int pid)
{
    for (size_t i = recorder->live_count; i--;)
        if (recorder->live[i].pid == pid)
            return &recorder->live[i];
    const bool has_room = recorder->live_count < LIVE_MAX;
    struct live_process *process = has_room ? APPEND(recorder->live, recorder->live_count) : &recorder->stranger;
    free(process->met.target);
    *process = (struct live_process){pid, .program_pid = pid, .row = NO_ROW};
    return process;
}

static void note_clone(struct recorder *recorder, const struct point *point)
{
    if (point->created_pid == point->pid) /* a thread */
        return;
    struct live_process parent = {.is_helper = recorder->child_role == CHILD_HELPER};
    if (point->pid != recorder->guest_pid)
        parent = *find_process(recorder, point->pid);
    else if (recorder->child_role != CHILD_OF_JOB)
        recorder->interpreter_pid = point->created_pid;
    struct live_process *child = find_process(recorder, point->created_pid);
    free(child->met.target);
    *child = (struct live_process){point->created_pid, parent.program_pid, parent.parent_pid, NO_ROW,
                                   .is_helper = parent.is_helper};
}

/* Gives the row, or NULL if it has none. */
static struct traced_process *end_program(struct recorder *recorder, struct live_process *process)
{
    if (process->row == NO_ROW)
        return NULL;
    struct traced_process *row = &recorder->rows.trace.processes[process->row];
    row->duration_ms = max64(recorder->time_ms - row->started_ms, 0);
    process->row = NO_ROW;
    return row;
}

static void begin_program(struct recorder *recorder, struct live_process *process)
{
    end_program(recorder, process);
    if (process->program_pid != process->pid)
        process->parent_pid = process->program_pid;
    process->program_pid = process->pid;
    process->is_adopted = false;
    process->met.order = 0;
    process->row = rows_add_process(&recorder->rows, process->pid, process->parent_pid, recorder->time_ms);
}

static void meet_wall(struct recorder *recorder, struct live_process *process, enum wall wall, const char *target)
{
    free(process->met.target);
    process->wall = wall;
    process->met = (struct wall_met){recorder->point_count, xstrdup(target)};
}

/* A process that met a wall and still succeeded has coped with it. */
static void blame_last_wall(struct recorder *recorder, struct live_process *process)
{
    struct wall_met *known = &recorder->walls[process->wall];
    if (process->met.order <= known->order)
        return;
    free(known->target);
    *known = (struct wall_met){process->met.order, TAKE(process->met.target)};
}

static void note_exit(struct recorder *recorder, struct live_process *process, int wait_status)
{
    struct traced_process *row = end_program(recorder, process);
    if (row && WIFEXITED(wait_status))
        row->exit_code = WEXITSTATUS(wait_status);
    else if (row)
        row->signal = WTERMSIG(wait_status);
    if (wait_status)
        blame_last_wall(recorder, process);
    free(TAKE(process->met.target));
    if (process != &recorder->stranger)
        *process = recorder->live[--recorder->live_count];
}

/* Calls. */

static bool is_watched(const struct recorder *recorder, const char *path)
{
    return path_is_within_any(path, &recorder->watched_folders) || json_object_get(recorder->written, path);
}

static void watch_written_file(struct recorder *recorder, const char *path)
{
    enum { BYTES_OF_A_KEY = 64 };
    if (is_watched(recorder, path) || recorder->written_bytes >= WRITTEN_BYTES)
        return;
    recorder->written_bytes += strlen(path) + BYTES_OF_A_KEY;
    json_object_set_new_nocheck(recorder->written, path, json_true());
}

static char *file_of(const struct point *point)
{
    const char *folder = point->folder ? point->folder : point->cwd;
    if (path_is_within(point->folder, OVERLAY_ROOT))
        folder += strlen(OVERLAY_ROOT);
    return name_of_file(folder, point->path);
}

/* The files with which the guest sets up Python, Node and git. A job that changes one is recorded. */
static bool is_our_file(const struct live_process *process, const char *path, bool writes)
{
    if (process->is_adopted && same_text(path, INTERPRETER_FOLDER "/main"))
        return true;
    return !writes && (path_is_within(path, DEFAULTS_FOLDER) || path_is_within(path, INTERPRETER_FOLDER) ||
                       same_text(path, NODE_HELPER_PATH));
}

static void count_access(struct recorder *recorder, const struct live_process *process, enum access_kind kind,
                         const char *target, int error_number)
{
    OWNED_MEMORY char *error = error_number ? name_of_error(error_number) : NULL;
    rows_count_access(&recorder->rows, process->program_pid, kind, target, error, recorder->time_ms);
}

static void note_open(struct recorder *recorder, struct live_process *process, const struct point *point)
{
    recorder->unreported_opens--;
    OWNED_MEMORY char *path = file_of(point);
    if (is_our_file(process, path, point->writes))
        return;
    if (point->writes || point->error_number || is_watched(recorder, path))
        count_access(recorder, process, point->writes ? ACCESS_WRITE : ACCESS_READ, path, point->error_number);
    if (point->writes && !point->error_number)
        watch_written_file(recorder, path);
    /* gVisor looks at a folder's owner before it looks at its mount. */
    if (point->error_number == EROFS || (point->error_number == EACCES && point->writes && !is_watched(recorder, path)))
        meet_wall(recorder, process, WALL_READ_ONLY, path);
}

static void note_exec_call(struct recorder *recorder, struct live_process *process, const struct point *point)
{
    OWNED_MEMORY char *path = file_of(point);
    if (!point->error_number) /* this describes the program only if its POINT_EXEC was lost */
        rows_describe_process(&recorder->rows, process->row, path, &point->argv, point->cwd);
    else if (process->program_pid) /* or it is the guest, which goes on to try a script's interpreter */
        count_access(recorder, process, ACCESS_READ, path, point->error_number);
    if (point->error_number == EACCES && process->program_pid)
        meet_wall(recorder, process, WALL_NOT_EXECUTABLE, path);
}

static void note_connect(struct recorder *recorder, struct live_process *process, const struct point *point)
{
    const char *cwd = process->row == NO_ROW ? NULL : recorder->rows.trace.processes[process->row].cwd;
    OWNED_MEMORY char *target = point->path ? name_of_file(cwd, point->path) : xstrdup(point->address);
    const int error_number = point->error_number == EINPROGRESS ? 0 : point->error_number;
    if (error_number == EISCONN || error_number == EALREADY) /* it only asked how an earlier call had gone */
        return;
    if (error_number == ENETUNREACH || error_number == EHOSTUNREACH)
        meet_wall(recorder, process, WALL_NETWORK, target);
    if (same_text(target, NAME_SERVER))
        recorder->lookup_pid = process->program_pid;
    const bool may_reach_gateway = !error_number && starts_with(target, "127.");
    if (!may_reach_gateway ||
        !connections_note_made(&recorder->connections, target, process->program_pid, recorder->time_ms))
        count_access(recorder, process, ACCESS_CONNECT, target, error_number);
}

static void note_job_point(struct recorder *recorder, struct live_process *process, const struct point *point)
{
    switch (point->kind) {
    case POINT_EXEC:
        begin_program(recorder, process);
        rows_describe_process(&recorder->rows, process->row, point->path, &point->argv, point->cwd);
        process->exec_reported = true;
        break;
    case POINT_EXEC_RETURN:
        if (!point->error_number && !process->exec_reported)
            begin_program(recorder, process);
        process->exec_reported = false;
        break;
    case POINT_EXEC_CALL:
        note_exec_call(recorder, process, point);
        break;
    case POINT_FORK_CALL:
        if (point->error_number == EAGAIN)
            meet_wall(recorder, process, WALL_PIDS, "");
        break;
    case POINT_OPEN_BEGIN:
        recorder->unreported_opens++;
        break;
    case POINT_OPEN:
        note_open(recorder, process, point);
        break;
    case POINT_CONNECT:
        note_connect(recorder, process, point);
        break;
    default:
        break;
    }
}

/* The guest's marks. */

static void adopt(struct recorder *recorder, struct live_process *process)
{
    if (process->is_adopted && process->row != NO_ROW) /* a session that this step has started */
        return;
    begin_program(recorder, process);
    rows_describe_process(&recorder->rows, process->row, recorder->interpreter_path, &recorder->command,
                          recorder->interpreter_cwd);
    process->is_helper = false;
    process->is_adopted = true;
    /* Whatever a preloaded module has left running is the job's too. */
    for (size_t i = 0; i < recorder->live_count; i++)
        if (recorder->live[i].pid != recorder->interpreter_pid)
            recorder->live[i].is_helper = false;
}

/* The interpreter may have ended already. */
static void decline(struct recorder *recorder, int pid)
{
    const struct trace *trace = &recorder->rows.trace;
    const int last_row = (int)trace->process_count - 1;
    if (last_row < 0 || trace->processes[last_row].pid != pid)
        return;
    rows_withdraw_last_process(&recorder->rows);
    for (struct live_process *process = recorder->live; process < recorder->live + recorder->live_count; process++)
        if (process->pid == pid)
            *process = (struct live_process){pid, .row = NO_ROW, .is_helper = true, .met.target = process->met.target};
}

static void note_interpreter(struct recorder *recorder, struct live_process *process, const struct point *point)
{
    free(recorder->interpreter_path);
    free(recorder->interpreter_cwd);
    recorder->interpreter_path = xstrdup(point->path);
    recorder->interpreter_cwd = xstrdup(point->cwd);
    if (process->is_helper)
        return;
    adopt(recorder, process);
    process->exec_reported = true;
}

static void note_mark(struct recorder *recorder, const char *line)
{
    char *text;
    const int number = (int)strtol(line + 1, &text, 10);
    text += *text == ' ';
    if (*line == MARK_CHILDREN)
        recorder->child_role = (enum child_role)number;
    else if (*line == MARK_ADOPTED)
        adopt(recorder, find_process(recorder, number));
    else if (*line == MARK_DECLINED)
        decline(recorder, number);
    else if (*line == MARK_STREAM)
        connections_note_stream(&recorder->connections, text, number);
    else if (*line == MARK_NO_NAME)
        rows_count_access(&recorder->rows, recorder->lookup_pid, ACCESS_CONNECT, text, "gateway_refused",
                          recorder->time_ms);
}

static void note_point(struct recorder *recorder, const struct point *point)
{
    if (!recorder->guest_pid && point->is_mark)
        recorder->guest_pid = point->pid;
    if (!recorder->guest_pid || point->kind == POINT_OTHER)
        return;
    recorder->point_count++;
    recorder->time_ms = point->time_ms;
    if (point->kind == POINT_CLONE) {
        note_clone(recorder, point);
        return;
    }
    if (point->pid == recorder->guest_pid) {
        if (point->is_mark && point->path && *point->path)
            note_mark(recorder, point->path);
        return;
    }
    struct live_process *process = find_process(recorder, point->pid);
    if (point->kind == POINT_EXIT)
        note_exit(recorder, process, point->wait_status);
    else if (point->kind == POINT_EXEC && process->pid == recorder->interpreter_pid && !process->program_pid)
        note_interpreter(recorder, process, point);
    else if (!process->is_helper)
        note_job_point(recorder, process, point);
}

void recorder_read(struct recorder *recorder, const uint8_t *message, size_t size)
{
    OWNED(point) struct point point = {0};
    if (!point_read(message, size, &point)) {
        recorder->unreadable_count++;
        return;
    }
    if (point.dropped_count > recorder->dropped_count)
        recorder->dropped_count = point.dropped_count;
    note_point(recorder, &point);
}

/* A job's end. */

static void report_gaps(struct recorder *recorder)
{
    struct findings *findings = &recorder->rows.findings;
    const struct trace *trace = &recorder->rows.trace;
    const int64_t lost = recorder->dropped_count - recorder->reported_dropped_count + recorder->unreadable_count;
    size_t nameless = 0;
    for (size_t i = 0; i < trace->process_count; i++)
        nameless += !trace->processes[i].argv;
    if (lost)
        findings_add(findings, "trace", "trace_gap", "warned",
                     "messages that gVisor dropped: %" PRId64
                     "; it does so when a program's arguments and environment pass about 200K",
                     lost);
    if (nameless)
        findings_add(findings, "trace", "trace_gap", "warned",
                     "programs whose path and arguments are missing: %zu; they were too long, or not UTF-8", nameless);
    if (recorder->unreported_opens > 0)
        findings_add(findings, "trace", "trace_gap", "warned",
                     "opens of files that are missing: %" PRId64
                     "; a path or a working folder was not UTF-8, or the job ended during the call",
                     recorder->unreported_opens);
    rows_report_limits(&recorder->rows);
}

static void end_session_step(struct recorder *recorder, struct live_process *process, int exit_code)
{
    struct traced_process *row = end_program(recorder, process);
    if (row)
        row->exit_code = exit_code;
    if (exit_code)
        blame_last_wall(recorder, process);
}

static void forget_job(struct recorder *recorder)
{
    for (size_t i = 0; i < recorder->live_count; i++)
        recorder->live[i].row = NO_ROW;
    for (enum wall wall = 0; wall < WALL_COUNT; wall++)
        free(recorder->walls[wall].target);
    memset(recorder->walls, 0, sizeof(recorder->walls));
    rows_cleanup(&recorder->rows);
    connections_cleanup(&recorder->connections);
    recorder->lookup_pid = 0;
    recorder->unreadable_count = recorder->unreported_opens = 0;
    recorder->reported_dropped_count = recorder->dropped_count;
}

void recorder_take(struct recorder *recorder, const struct job_ending *ending, struct recording *out)
{
    struct rows *rows = &recorder->rows;
    for (size_t i = 0; i < recorder->live_count; i++)
        if (recorder->live[i].is_adopted && ending->exit_code >= 0)
            end_session_step(recorder, &recorder->live[i], ending->exit_code);
    connections_count(&recorder->connections, ending->destinations, rows);
    for (enum wall wall = 0; wall < WALL_COUNT; wall++) {
        const struct wall_met *met = &recorder->walls[wall];
        out->walls[wall] = (struct wall_met){met->order, met->target ? rows_guard_text(rows, met->target) : NULL};
    }
    report_gaps(recorder);
    out->trace = rows->trace;
    rows->trace = (struct trace){0};
    out->blocked = TAKE(rows->blocked);
    findings_extend(&out->findings, &rows->findings);
    forget_job(recorder);
}

void recording_cleanup(struct recording *recording)
{
    trace_cleanup(&recording->trace);
    findings_cleanup(&recording->findings);
    free(recording->blocked);
    for (enum wall wall = 0; wall < WALL_COUNT; wall++)
        free(recording->walls[wall].target);
}

struct recorder *recorder_new(const struct strings *watched_folders, const json_t *guardrails)
{
    struct recorder *recorder = xcalloc(1, sizeof(*recorder));
    strings_extend(&recorder->watched_folders, (const char *const *)watched_folders->items);
    recorder->written = json_object();
    recorder->rows.guardrails = recorder->guardrails = json_deep_copy(guardrails);
    return recorder;
}

bool recorder_has_started(const struct recorder *recorder)
{
    return recorder->guest_pid;
}

void recorder_expect_command(struct recorder *recorder, const struct strings *argv)
{
    strings_cleanup(&recorder->command);
    strings_extend(&recorder->command, (const char *const *)argv->items);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    forget_job(recorder);
    for (size_t i = 0; i < recorder->live_count; i++)
        free(recorder->live[i].met.target);
    free(recorder->live);
    free(recorder->stranger.met.target);
    free(recorder->interpreter_path);
    free(recorder->interpreter_cwd);
    strings_cleanup(&recorder->command);
    strings_cleanup(&recorder->watched_folders);
    json_decref(recorder->written);
    json_decref(recorder->guardrails);
    free(recorder);
}
