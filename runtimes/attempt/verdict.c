#include "runtimes/attempt/verdict.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "jobs/base/process.h"
#include "jobs/base/units.h"
#include "runtimes/attempt/hints.h"
#include "runtimes/attempt/job_message.h"

static void add_noexec_hint(struct buffer *text, const struct spec *spec, const struct policy *policy)
{
    if (!policy->executable_workspace && !spec->root)
        buffer_printf(text,
                      "; under the policy \"%s\" nothing writable is executable: run a script through its interpreter, "
                      "or use the policy \"standard\" for a compiled program",
                      policy->name);
    else
        buffer_add(text, "; it may lack its execute bit, which `chmod +x` gives");
}

static void judge_unstartable(const struct observed *seen, const struct spec *spec, const struct policy *policy,
                              struct outcome *out)
{
    const struct strings *argv = seen->compiling ? &spec->compile : &spec->command;
    const char *command = argv->count ? argv->items[0] : "";
    if (spec->step == STEP_GET) {
        out->exit_code = 1;
        outcome_set(out, STATUS_FAILED, REASON_EXIT_CODE, "the sandbox has no file or folder \"%s\"", spec->step_path);
    } else if (seen->start_errno == ENOENT || seen->start_errno == ENOTDIR) {
        out->exit_code = 127;
        outcome_set(
            out, STATUS_FAILED, REASON_COMMAND_NOT_FOUND,
            "the command \"%s\", or the interpreter that it names, is not in the image \"%s\" or in the job's code%s",
            command, spec->image, strchr(command, ' ') ? "; give each word as its own argument, or use sh -c" : "");
    } else {
        char scratch[128];
        OWNED(buffer) struct buffer text = {0};
        buffer_printf(&text, "the command \"%s\" cannot be executed (%s)", command,
                      strerror_r(seen->start_errno, scratch, sizeof(scratch)));
        if (seen->start_errno == EACCES)
            add_noexec_hint(&text, spec, policy);
        out->exit_code = 126;
        outcome_set(out, STATUS_FAILED, REASON_NOT_EXECUTABLE, "%s", text.data);
        out->cause = "not_executable";
    }
}

/* The first line that speaks of an error, or else the first that is no heading. */
static void add_first_complaint(struct buffer *text, const struct buffer *errors)
{
    const char *all = buffer_text(errors), *line = strstr(all, "error");
    while (line && line > all && line[-1] != '\n')
        line--;
    if (!line)
        line = *all == '#' && strchr(all, '\n') ? strchr(all, '\n') + 1 : all;
    if (*line)
        buffer_printf(text, " (%.*s)", (int)min64((int64_t)strcspn(line, "\n"), 200), line);
}

/* Adds each wall that there is evidence of, and gives the cause of the last. */
static const char *add_evidence(struct buffer *text, const struct observed *seen, const struct spec *spec,
                                const struct policy *policy)
{
    const char *cause = NULL;
    if (seen->signal == SIGSYS && policy->seccomp) {
        cause = "syscall";
        buffer_printf(text, "; that is how the seccomp profile of policy \"%s\" answers a system call that it denies",
                      policy->name);
    }
    if (seen->met_pids_limit) {
        cause = "pids";
        buffer_printf(text, "; it met its limit of %" PRId64 " processes and threads; raise limits.pids",
                      spec->limits.pids);
    }
    if (seen->full_mount) {
        cause = "disk";
        buffer_printf(text, "; %s was full at limits.disk (%s)", seen->full_mount,
                      size_text(spec->limits.disk_bytes).text);
    }
    if (seen->refused_host && !seen->over_budget) {
        cause = "gateway";
        buffer_printf(text, "; the gateway refused %s", seen->refused_host);
    }
    return cause;
}

/* Test runners report on stdout, so that is read when stderr has no sign. */
static const char *add_hint(struct buffer *text, const struct outcome *out, const struct spec *spec,
                            const struct policy *policy)
{
    const struct circumstances job = {
        .no_ip_sockets = !policy->ip_sockets && !spec->root && !spec_uses_gateway(spec),
        .no_network = spec->network == NETWORK_NONE,
        .no_executable_files = !policy->executable_workspace && !spec->root,
        .root = spec->root,
        .built_in_seccomp = !policy->seccomp,
        .policy = policy->name,
        .image = spec->image,
        .pids = spec->limits.pids,
    };
    OWNED(buffer) struct buffer hint = {0};
    const char *cause = hint_find(&out->err.kept, &job, &hint);
    if (!cause)
        cause = hint_find(&out->out.kept, &job, &hint);
    if (cause)
        buffer_printf(text, "; hint: its output suggests that %s", hint.data);
    return cause;
}

static const char *const wall_causes[] = {[WALL_READ_ONLY] = "read_only",
                                          [WALL_NETWORK] = "network",
                                          [WALL_NOT_EXECUTABLE] = "not_executable",
                                          [WALL_PIDS] = "pids"};

/* The wall that the output hints at, if the trace has it. With no hint, the last in the trace. Else WALL_COUNT. */
static enum wall choose_wall(const struct wall_met *walls, const char *hinted_cause)
{
    enum wall chosen = WALL_COUNT;
    for (enum wall wall = 0; walls && wall < WALL_COUNT; wall++) {
        const bool fits = walls[wall].order && (!hinted_cause || same_text(hinted_cause, wall_causes[wall]));
        if (fits && (chosen == WALL_COUNT || walls[wall].order > walls[chosen].order))
            chosen = wall;
    }
    return chosen;
}

static void add_wall(struct buffer *text, enum wall wall, const char *target, const struct spec *spec,
                     const struct policy *policy)
{
    buffer_add(text, "; the trace shows that ");
    if (wall == WALL_READ_ONLY) {
        buffer_printf(text, "it tried to write %.200s, which is read-only; write in /workspace or /tmp%s", target,
                      spec->root ? "" : ", or get a writable root with `user: root`");
    } else if (wall == WALL_PIDS) {
        buffer_printf(text, "it met its limit of %" PRId64 " processes and threads; raise limits.pids",
                      spec->limits.pids);
    } else if (wall == WALL_NOT_EXECUTABLE) {
        buffer_printf(text, "%.200s could not be executed", target);
        add_noexec_hint(text, spec, policy);
    } else if (spec->network == NETWORK_NONE) {
        buffer_printf(text, "it tried to reach %.200s, and it has no network; list the hosts under network.allow",
                      target);
    } else {
        buffer_printf(text,
                      "it tried to reach %.200s directly, and only the proxy in HTTPS_PROXY leads out; use that, or "
                      "network.forward",
                      target);
    }
}

/* What a trace has seen replaces what the output only suggests. */
static const char *add_likely_cause(struct buffer *text, const struct observed *seen, const struct outcome *out,
                                    const struct spec *spec, const struct policy *policy)
{
    OWNED(buffer) struct buffer hint = {0};
    const char *hinted_cause = add_hint(&hint, out, spec, policy);
    const enum wall wall = choose_wall(seen->walls, hinted_cause);
    if (wall == WALL_COUNT) {
        buffer_add(text, buffer_text(&hint));
        return hinted_cause;
    }
    add_wall(text, wall, seen->walls[wall].target, spec, policy);
    return wall_causes[wall];
}

static void judge_failure(const struct observed *seen, const struct spec *spec, const struct policy *policy,
                          struct outcome *out)
{
    OWNED(buffer) struct buffer text = {0};
    const char *name = signal_name(seen->signal);
    if (seen->compiling)
        buffer_add(&text, seen->signal ? "the compiler was " : "the compiler ");
    if (seen->signal)
        buffer_printf(&text, "killed by signal %d%s%s%s", seen->signal, name ? " (" : "", name ? name : "",
                      name ? ")" : "");
    else
        buffer_printf(&text, "exited with code %d", seen->exit_code);

    /* These two are how a shell says that it could not run something, and its message names what. */
    bool from_shell = (seen->exit_code == 126 || seen->exit_code == 127) && seen->last_error_line;
    bool not_found = from_shell && seen->exit_code == 127 && strstr(seen->last_error_line, "not found");
    bool denied = from_shell && seen->exit_code == 126 && strstr(seen->last_error_line, "Permission denied");
    if (from_shell)
        buffer_printf(&text, " (%s)", seen->last_error_line);
    else if (seen->compiling)
        add_first_complaint(&text, &out->err.kept);
    if (denied)
        add_noexec_hint(&text, spec, policy);
    const char *cause = add_evidence(&text, seen, spec, policy);
    if (!cause && !seen->over_budget)
        cause = denied ? "not_executable" : add_likely_cause(&text, seen, out, spec, policy);
    enum reason code = not_found         ? REASON_COMMAND_NOT_FOUND
                       : denied          ? REASON_NOT_EXECUTABLE
                       : seen->compiling ? REASON_COMPILE_FAILED
                       : seen->signal    ? REASON_SIGNAL
                                         : REASON_EXIT_CODE;
    outcome_set(out, STATUS_FAILED, code, "%s", text.data);
    out->cause = cause;
}

static void judge_broken(const struct observed *seen, struct outcome *out)
{
    const char *what = seen->end == RELAY_CLOSED ? "ended"
                       : seen->end == RELAY_LATE ? "stopped answering"
                                                 : "broke its channel";
    const char *colon = seen->fault ? ": " : "", *fault = seen->fault ? seen->fault : "";
    if (!seen->started) {
        outcome_set(out, STATUS_ERROR, REASON_START_FAILED, "the sandbox %s before the job started%s%s", what, colon,
                    fault);
        out->transient = true;
    } else if (seen->exited) {
        outcome_set(out, STATUS_FAILED, REASON_SANDBOX_DIED, "the sandbox %s while it sent the artifacts%s%s", what,
                    colon, fault);
    } else {
        outcome_set(out, STATUS_FAILED, REASON_SANDBOX_DIED,
                    "the sandbox %s while the job ran, as when a job kills PID 1%s%s", what, colon, fault);
    }
}

/* The verdicts that rest on what the host saw for itself. False if there is none. */
static bool judge_from_outside(const struct observed *seen, const struct evidence *evidence, const struct spec *spec,
                               struct outcome *out)
{
    bool complete = seen->exited && seen->end == RELAY_OPEN;
    if (seen->stopped) {
        outcome_set(out, STATUS_CANCELLED, REASON_CANCELLED, "cancelled while it ran");
    } else if (seen->end == RELAY_GATEWAY_DIED) {
        outcome_set(out, STATUS_ERROR, REASON_INTERNAL, "the gateway ended while the job ran");
        out->transient = true;
    } else if (evidence->oom_kills > 0) {
        outcome_set(
            out, STATUS_OOM, REASON_MEMORY_LIMIT, "killed at its memory limit of %s%s; raise limits.memory or use less",
            size_text(spec->limits.memory_bytes).text, seen->files_on_disk ? "" : ", which counts its files too");
    } else if (evidence->fault != REASON_NONE && !(complete && seen->exit_code == 0)) {
        outcome_set(out, STATUS_ERROR, evidence->fault, "%s", evidence->detail);
        out->transient = evidence->fault_is_transient;
    } else if (seen->timed_out) {
        outcome_set(
            out, STATUS_TIMEOUT, REASON_TIME_LIMIT, "still %s at its time limit of %s; raise limits.timeout or do less",
            seen->compiling ? "compiling" : "running", duration_text(job_timeout_ms(spec, seen->compiling)).text);
    } else {
        return false;
    }
    return true;
}

static const char *root_hint(const char *problem, const struct spec *spec)
{
    const bool denied = strstr(problem, "Read-only file system") || strstr(problem, "Permission denied");
    return denied && !spec->root ? "; only `user: root` (--user root) may write there" : "";
}

static void judge_status(const struct observed *seen, const struct evidence *evidence, const struct spec *spec,
                         const struct policy *policy, struct outcome *out)
{
    out->started = seen->started;
    if (judge_from_outside(seen, evidence, spec, out))
        return;

    out->exit_code = seen->exit_code;
    out->signal = seen->signal;
    bool reported = seen->exit_code != UNMEASURED || seen->signal || seen->start_errno || seen->unpack_problem;
    if (seen->blocked)
        outcome_set(out, STATUS_REJECTED, REASON_GUARDRAIL, "%s", seen->blocked);
    else if (seen->end != RELAY_OPEN || !reported)
        judge_broken(seen, out);
    else if (seen->unpack_problem) /* only in a kept sandbox can that be the user's doing */
        outcome_set(out, spec->step ? STATUS_FAILED : STATUS_ERROR, REASON_START_FAILED,
                    "the job's files could not be unpacked: %s%s", seen->unpack_problem,
                    root_hint(seen->unpack_problem, spec));
    else if (seen->start_errno)
        judge_unstartable(seen, spec, policy, out);
    else if (seen->signal || seen->exit_code)
        judge_failure(seen, spec, policy, out);
    else if (seen->over_artifact_limit)
        outcome_set(
            out, STATUS_FAILED, REASON_ARTIFACT_LIMIT,
            "exited with code 0, but out/ holds more than limits.artifacts (%s) or 10000 files, so some are not kept",
            size_text(spec->limits.artifacts_bytes).text);
    else
        outcome_set(out, STATUS_SUCCEEDED, REASON_EXITED, "exited with code 0");
}

static bool mentions_bwrap(const struct output *output)
{
    return memmem(buffer_text(&output->kept), output->kept.size, "bwrap: ", strlen("bwrap: ")) != NULL;
}

/* Codex exits with 0 though each of its commands has failed, so this one sign is looked for whatever the status. */
static void note_nested_sandbox(struct outcome *out)
{
    const struct output *output = mentions_bwrap(&out->err) ? &out->err : &out->out;
    const struct circumstances job = {.only_cause = "nested_sandbox", .policy = "", .image = ""};
    OWNED(buffer) struct buffer hint = {0};
    if (!mentions_bwrap(output) || !hint_find(&output->kept, &job, &hint))
        return;
    findings_add(&out->findings, output == &out->err ? "stderr" : "stdout", job.only_cause, "warned",
                 "its output suggests that %s", hint.data);
    if (out->status == STATUS_SUCCEEDED) {
        outcome_set(out, out->status, out->reason_code, "%s; hint: its output suggests that %s", out->reason,
                    hint.data);
        out->cause = job.only_cause;
    }
}

void verdict_judge(const struct observed *seen, const struct evidence *evidence, const struct spec *spec,
                   const struct policy *policy, struct outcome *out)
{
    judge_status(seen, evidence, spec, policy, out);
    note_nested_sandbox(out);
    /* Whatever the status: an agent that is refused may exit with 0, or try again until its time is up. */
    if (seen->over_budget) {
        outcome_set(out, out->status, out->reason_code, "%s; the gateway refused %s", out->reason, seen->over_budget);
        out->cause = "budget";
    }
}
