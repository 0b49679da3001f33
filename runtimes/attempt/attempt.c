#include "runtimes/attempt/attempt.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/git/patch.h"
#include "jobs/guardrails/guardrails.h"
#include "jobs/manifest/repository.h"
#include "runtimes/attempt/artifacts.h"
#include "runtimes/attempt/capture.h"
#include "runtimes/attempt/changes.h"
#include "runtimes/attempt/job_message.h"
#include "runtimes/attempt/state.h"
#include "runtimes/attempt/verdict.h"
#include "runtimes/images/host_programs.h"
#include "runtimes/sandbox/profile.h"
#include "runtimes/sandbox/sandbox.h"
#include "runtimes/trace/tracer.h"

/* How long the guest may take, beyond a millisecond for each KiB and each file that it has to move. */
#define UNPACK_GRACE_MS MINUTE_MS
#define COLLECT_GRACE_MS (20 * SECOND_MS)
/* How long it may take to stop a job before the sandbox is destroyed around it. One that is kept, or that holds a patch
 * or a state to keep, is worth more patience. */
#define STOP_GRACE_MS (2 * SECOND_MS)
#define KEPT_STOP_GRACE_MS (10 * SECOND_MS)
/* After a memory kill the guest answers at once or never. */
#define OOM_STOP_GRACE_MS (SECOND_MS / 2)
/* A sandbox at its memory limit that has had to read its own code back so often is getting nowhere, and the kernel
 * can take minutes to see that. */
enum { THRASHING_FAULTS = 500 };

struct output_stream {
    struct guard_filter *filter;
    struct capture capture;
    struct output *output;
};

struct run {
    const struct attempt *attempt;
    struct sandbox *box;
    struct outcome *out;
    struct relay relay;
    struct output_stream outputs[2]; /* stdout, stderr */
    struct collection collection;
    char *state_excess;            /* the limit that its state passes */
    char *patch_problem;           /* why there is no changes.patch */
    struct evidence before;        /* as the job arrived */
    int64_t first_faults_at_limit; /* as the sandbox last reached its memory limit; UNMEASURED while it is below */
    bool out_of_memory;
    bool peak_restarted;
    int64_t sent_ms;      /* steady: the job cannot have started earlier */
    struct buffer start;  /* the fields of STARTED */
    struct buffer report; /* the fields of EXITED */
    struct recording recording;
    struct observed seen;
};

static void run_cleanup(struct run *run)
{
    for (size_t i = 0; i < COUNT_OF(run->outputs); i++) {
        guard_filter_cleanup(&run->outputs[i].filter);
        capture_cleanup(&run->outputs[i].capture);
    }
    gateway_link_cleanup(&run->relay.gateway);
    free(run->collection.blocked);
    free(run->state_excess);
    free(run->patch_problem);
    buffer_cleanup(&run->start);
    buffer_cleanup(&run->report);
    buffer_cleanup(&run->collection.fault);
    recording_cleanup(&run->recording);
}

static void open_outputs(struct run *run)
{
    const struct limits *limits = &run->attempt->spec->limits;
    for (size_t i = 0; i < COUNT_OF(run->outputs); i++) {
        struct output_stream *output = &run->outputs[i];
        output->output = i ? &run->out->err : &run->out->out;
        output->capture = capture_new(i ? limits->stderr_bytes : limits->stdout_bytes, run->attempt->live_paths[i]);
        output->filter = guard_filter_new(run->collection.guardrails, i ? "stderr" : "stdout", GUARDED_DATA,
                                          capture_write, &output->capture);
    }
}

static bool close_outputs(struct run *run, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(run->outputs); i++) {
        struct output_stream *output = &run->outputs[i];
        if (!guard_filter_finish(output->filter, &run->out->findings, err))
            return false;
        capture_finish(&output->capture, output->output);
        if (!run->seen.blocked)
            run->seen.blocked = guard_filter_blocked(output->filter);
    }
    return true;
}

/* Always of one width and never truncated, so that a reader finds a whole number. A failure harms nothing. */
static void show_memory(const char *path, int64_t used_bytes)
{
    OWNED_FD int fd = path && used_bytes != UNMEASURED ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        dprintf(fd, "%20" PRId64 "\n", used_bytes);
}

/* The relay's alarm. Whichever process the kernel kills, the others may wait for it for ever. */
static bool ran_out_of_memory(void *context)
{
    struct run *run = context;
    sandbox_follow_job(run->box, JOB_CONTINUES);
    const struct evidence now = sandbox_observe(run->box, false);
    show_memory(run->attempt->live_paths[LIVE_MEMORY], now.memory_bytes);
    if (now.faults_at_limit == UNMEASURED || run->first_faults_at_limit == UNMEASURED)
        run->first_faults_at_limit = now.faults_at_limit;
    run->out_of_memory = now.oom_kills > max64(run->before.oom_kills, 0) ||
                         now.faults_at_limit - run->first_faults_at_limit >= THRASHING_FAULTS;
    return run->out_of_memory;
}

static bool send_pack_piece(void *context, const void *data, size_t size, struct error *err)
{
    return !size || relay_send(context, FRAME_PACK, data, size) || error_set(err, "the sandbox did not take the pack");
}

static void expect_command(struct tracer *tracer, const struct buffer *job_fields)
{
    OWNED(strings) struct strings argv = {0};
    fields_list(job_fields, fields_text(job_fields, "word") ? "word" : "arg", &argv);
    tracer_expect_command(tracer, &argv);
}

/* Here and below, false means that the host failed. What the sandbox does wrong only ends the relay. */
static bool send_job(struct run *run, const struct pack *pack, struct error *err)
{
    struct pack files = *pack;
    if (!pack_take_cases(&files, &(struct blob){0}, err))
        return false;
    OWNED(buffer) struct buffer fields = {0};
    job_message_write(run->attempt, run->box, run->seen.compiling, &fields);
    if (run->box->tracer)
        expect_command(run->box->tracer, &fields);
    run->relay.deadline_ms = clock_steady_ms() + UNPACK_GRACE_MS + pack->footprint_bytes / 1024 + pack->file_count;
    relay_send(&run->relay, FRAME_FIELDS, fields.data, fields.size);
    relay_send(&run->relay, FRAME_JOB, NULL, 0);
    if (!pack_stream(&files, send_pack_piece, &run->relay, err))
        return run->relay.end != RELAY_OPEN;
    run->sent_ms = clock_steady_ms();
    relay_send(&run->relay, FRAME_PACK, NULL, 0);
    return true;
}

static void await_start(struct run *run)
{
    for (struct frame frame; !run->seen.started && relay_next(&run->relay, &frame);) {
        run->seen.started = frame.type == FRAME_STARTED;
        if (!run->seen.started)
            collection_take_unexpected(&run->collection, &run->relay, &frame);
        else if (run->out->compile_ms == UNMEASURED) /* or the job's code may have run already */
            buffer_append(&run->start, frame.payload, frame.size);
    }
}

static bool relay_until_exit(struct run *run, struct error *err)
{
    for (struct frame frame; !run->seen.exited && relay_next(&run->relay, &frame);) {
        if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR) {
            struct output_stream *output = &run->outputs[frame.type == FRAME_STDERR];
            output->output->total_bytes += (int64_t)frame.size;
            if (run->relay.terminal) /* if that has gone, the relay finds out */
                write_all(run->relay.terminal->out_fd, frame.payload, frame.size);
            if (run->attempt->raw_stdout && frame.type == FRAME_STDOUT &&
                !run->attempt->raw_stdout(run->attempt->raw_stdout_context, frame.payload, frame.size, err))
                return false;
            if (!guard_filter_write(output->filter, frame.payload, frame.size, err))
                return false;
        } else if (frame.type == FRAME_EXITED) {
            buffer_append(&run->report, frame.payload, frame.size);
            run->seen.exited = true;
        } else {
            collection_take_unexpected(&run->collection, &run->relay, &frame);
        }
    }
    return true;
}

/* The guest's clock may add to what the host saw, and is believed beyond that only for time that the host was away. */
static int64_t measure_run_ms(const struct run *run, int64_t started_ms)
{
    const int64_t now_ms = clock_steady_ms(), seen_ms = now_ms - started_ms;
    const int64_t claimed_ms = fields_number(&run->report, "run_ms", seen_ms);
    return max64(min64(claimed_ms, now_ms - run->sent_ms), seen_ms - run->relay.away_ms);
}

/* Has the guest send SIGTERM, unless its own clock has made it do so, and relays for as long as the job may take. */
static bool allow_grace(struct run *run, struct error *err)
{
    struct relay *relay = &run->relay;
    const int64_t grace_ms = run->attempt->spec->limits.grace_ms;
    if (!grace_ms || run->seen.compiling || fd_ready(run->attempt->interrupt_fd, POLLIN, 0))
        return true;
    relay->end = RELAY_OPEN;
    relay->stop_fd = run->attempt->interrupt_fd;
    relay->deadline_ms = clock_steady_ms() + grace_ms;
    relay_send(relay, FRAME_STOP, "grace", strlen("grace"));
    return relay_until_exit(run, err);
}

static int64_t stop_patience_ms(const struct run *run)
{
    const struct spec *spec = run->attempt->spec;
    if (spec->step)
        return KEPT_STOP_GRACE_MS;
    if (run->out_of_memory)
        return OOM_STOP_GRACE_MS;
    return spec->state_always || repository_with_patch(spec->repos) ? KEPT_STOP_GRACE_MS : STOP_GRACE_MS;
}

static bool watch_command(struct run *run, struct error *err)
{
    enum { CLOCKS_APART_MS = 20 };
    const struct spec *spec = run->attempt->spec;
    struct relay *relay = &run->relay;
    const int64_t started_ms = clock_steady_ms(), timeout_ms = job_timeout_ms(spec, run->seen.compiling);
    if (run->out->compile_ms == UNMEASURED) {
        run->out->startup_ms = started_ms - run->attempt->began_ms;
        run->out->out.total_bytes = run->out->err.total_bytes = 0;
    }
    relay->away_ms = 0;
    relay->deadline_ms = started_ms + timeout_ms;
    relay->deadline_is_firm = true;
    if (!relay_until_exit(run, err))
        return false;

    const bool late = relay->end == RELAY_LATE;
    run->seen.stopped = relay->end == RELAY_STOPPED;
    if ((late || run->seen.stopped) && !allow_grace(run, err))
        return false;
    relay->deadline_is_firm = false;
    relay->stop_fd = -1; /* all that follows is short */
    relay->alarm = NULL;
    if (relay->end == RELAY_LATE || relay->end == RELAY_STOPPED || run->out_of_memory) {
        relay->end = RELAY_OPEN;
        relay->deadline_ms = clock_steady_ms() + stop_patience_ms(run);
        relay_send(relay, FRAME_STOP, NULL, 0);
        if (!relay_until_exit(run, err))
            return false;
    }
    const int64_t spent_ms = measure_run_ms(run, started_ms);
    *(run->seen.compiling ? &run->out->compile_ms : &run->out->run_ms) = spent_ms;
    const bool ended_by_itself = fields_text(&run->report, "code") || fields_text(&run->report, "signal");
    /* Root is the guest's own user, so there the host's clock must nearly agree with the guest's word. */
    const bool plausible = !spec->root || spent_ms >= timeout_ms - timeout_ms / 100 - CLOCKS_APART_MS;
    const bool by_guest = plausible && fields_number(&run->report, "timed_out", 0);
    run->seen.timed_out = spent_ms >= timeout_ms || by_guest || (late && !ended_by_itself);
    return true;
}

static bool run_command(struct run *run, const struct pack *pack, struct error *err)
{
    run->relay.stop_fd = run->attempt->stop_fd;
    run->relay.alarm = ran_out_of_memory;
    if (!send_job(run, pack, err))
        return false;
    await_start(run);
    run->seen.stopped = run->relay.end == RELAY_STOPPED;
    if (!run->seen.started)
        return true;
    terminal_attach(run->relay.terminal);
    bool watched = watch_command(run, err);
    terminal_detach(run->relay.terminal);
    return watched;
}

static bool receive_state(struct run *run, struct error *err)
{
    const struct spec *spec = run->attempt->spec;
    return !spec->state || run->seen.compiling || run->relay.end != RELAY_OPEN ||
           (!spec->state_always && fields_number(&run->report, "code", -1) != 0) ||
           state_receive(&run->relay, &run->collection, spec->limits.disk_bytes, run->out, &run->state_excess, err);
}

static bool receive_artifacts(struct run *run, struct error *err)
{
    run->relay.deadline_ms = clock_steady_ms() + COLLECT_GRACE_MS;
    return !run->seen.exited ||
           (artifacts_receive(&run->relay, &run->collection, run->out, err) && receive_state(run, err));
}

void attempt_note_compiler_output(const struct attempt *attempt, int64_t out_bytes, int64_t err_bytes)
{
    const struct event_sink *events = &attempt->events;
    OWNED_MEMORY char *detail =
        xasprintf("{\"stdout\": %lld, \"stderr\": %lld}", (long long)out_bytes, (long long)err_bytes);
    if ((out_bytes || err_bytes) && events->record)
        events->record(events->context, EVENT_COMPILED, detail);
}

/* To the guest, compiling and running are two jobs in one workspace. */
static bool compile_and_run(struct run *run, struct error *err)
{
    struct observed *seen = &run->seen;
    seen->compiling = true;
    if (!run_command(run, run->attempt->pack, err) || !receive_artifacts(run, err))
        return false;
    if (run->attempt->only_compiles || run->relay.end != RELAY_OPEN || seen->stopped || seen->timed_out ||
        run->out_of_memory || fields_number(&run->report, "code", UNMEASURED) != 0)
        return true;
    /* A guardrail that redacts may still hold a few bytes back, which then pass for the program's. */
    attempt_note_compiler_output(run->attempt, run->outputs[0].capture.seen_bytes, run->outputs[1].capture.seen_bytes);
    *seen = (struct observed){0};
    buffer_consume(&run->report, run->report.size);
    run->before.cpu_ms = sandbox_observe(run->box, false).cpu_ms;
    return run_command(run, &(struct pack){0}, err) && receive_artifacts(run, err);
}

static bool converse(struct run *run, struct error *err)
{
    const struct attempt *attempt = run->attempt;
    if (attempt->spec->trace && (!run->box->tracer || !tracer_works(run->box->tracer)))
        return error_set(err, "its sandbox is not traced; open a kept sandbox with --trace to trace its steps");
    if (spec_uses_gateway(attempt->spec) &&
        !(run->relay.gateway = gateway_link_start(run->box->worker->config, attempt->spec, attempt->policy,
                                                  attempt->calls_fd, attempt->events, err)))
        return false;
    run->box->idle = false;
    run->relay.turned_ms = run->relay.asked_ms = clock_steady_ms();
    changes_begin(&run->relay, attempt->spec);
    if (attempt->spec->compile.count ? !compile_and_run(run, err)
                                     : !run_command(run, attempt->pack, err) || !receive_artifacts(run, err))
        return false;
    if (run->seen.started && !fields_text(&run->start, "unpack_problem"))
        run->patch_problem = changes_receive(&run->relay, &run->collection, attempt->spec, attempt->pack, run->out);
    return run->out->startup_ms == UNMEASURED || close_outputs(run, err);
}

static int small_number(const struct buffer *fields, const char *name, int fallback)
{
    int64_t number = fields_number(fields, name, fallback);
    return number > 255 ? fallback : (int)number;
}

static void take_trace(struct run *run)
{
    const struct gateway_link *gateway = run->relay.gateway;
    const struct job_ending ending = {gateway ? gateway->destinations : NULL,
                                      small_number(&run->report, "code", UNMEASURED)};
    tracer_take(run->box->tracer, &ending, &run->recording);
    run->out->trace = run->recording.trace;
    run->recording.trace = (struct trace){0};
    findings_extend(&run->out->findings, &run->recording.findings);
    if (gateway && gateway->destination_count > DESTINATIONS_MAX)
        findings_add(&run->out->findings, "trace", "trace_limit", "warned",
                     "connections after the first %d are listed by their address in the sandbox, not by their host",
                     DESTINATIONS_MAX);
    run->seen.walls = run->recording.walls;
    if (!run->seen.blocked)
        run->seen.blocked = run->recording.blocked;
}

static char *last_line(const struct buffer *text)
{
    size_t end = text->size, start;
    while (end && text->data[end - 1] == '\n')
        end--;
    for (start = end; start && text->data[start - 1] != '\n' && end - start < 200;)
        start--;
    return end ? xstrndup(text->data + start, end - start) : NULL;
}

/* It is said before the job has run. But in a reused sandbox it could be an earlier job's words, like a fault. */
static const char *unpack_problem(const struct run *run)
{
    const char *problem = fields_text(&run->start, "unpack_problem");
    bool doubtful = run->box->mode == START_REUSED && guardrails_enforce(run->collection.guardrails);
    return problem && doubtful ? "the sandbox has no room for them, or something is in their way" : problem;
}

static void complete_observed(struct run *run)
{
    struct observed *seen = &run->seen;
    const struct mount *full = profile_mount_at(run->box->profile, fields_text(&run->report, "full"));
    seen->exit_code = small_number(&run->report, "code", UNMEASURED);
    seen->signal = seen->exit_code == UNMEASURED ? small_number(&run->report, "signal", 0) : 0;
    seen->start_errno = small_number(&run->report, "errno", 0);
    seen->unpack_problem = unpack_problem(run);
    if (full)
        seen->full_mount = run->box->profile->root ? "the writable root" : full->target;
    seen->met_pids_limit = run->box->mode != START_REUSED && fields_number(&run->report, "refused_processes", 0);
    seen->files_on_disk = same_text(json_text_at(run->box->enforced, "files"), "on disk");
    seen->end = run->relay.end;
    seen->fault = run->collection.fault.data;
    seen->over_artifact_limit = run->collection.over_limit;
    seen->blocked = seen->blocked ? seen->blocked : run->collection.blocked;
    seen->refused_host = run->relay.gateway ? run->relay.gateway->first_refused : NULL;
    seen->over_budget = run->relay.gateway ? run->relay.gateway->over_budget : NULL;
}

/* Apart from the verdict, which looks at no file. */
static void say_where_the_host_has_it(const struct run *run)
{
    const struct spec *spec = run->attempt->spec;
    struct outcome *out = run->out;
    const struct strings *argv = run->seen.compiling ? &spec->compile : &spec->command;
    if (out->exit_code != 127 || !argv->count || !same_text(spec->image, IMAGE_HOST))
        return;
    OWNED_MEMORY char *hint = run->seen.start_errno       ? host_programs_hint(argv->items[0])
                              : run->seen.last_error_line ? host_programs_hint_for_line(run->seen.last_error_line)
                                                          : NULL;
    OWNED_MEMORY char *reason = xstrdup(out->reason);
    const char *cause = out->cause;
    if (hint)
        outcome_set(out, out->status, out->reason_code, "%s; %s", reason, hint);
    out->cause = cause;
}

static void judge_state(const struct run *run)
{
    struct outcome *out = run->out;
    out->state_always = run->attempt->spec->state_always;
    if (run->state_excess && out->status == STATUS_SUCCEEDED)
        outcome_set(out, STATUS_FAILED, REASON_STATE_LIMIT,
                    "exited with code 0, but its state is not kept: %s; leave less there, or raise limits.disk",
                    run->state_excess);
    else if (run->state_excess && out->state_always)
        findings_add(&out->findings, "state", "state_limit", "dropped", "the state is not kept: %s", run->state_excess);
    /* A time-out or a cancel hides from the status that a guardrail blocked something, or that files were missing. */
    out->has_state &= !run->seen.blocked && !run->seen.unpack_problem;
}

/* In a shared sandbox the peak must have been reached during this job, and hold little that earlier jobs left, such as
 * the files that they read. */
static int64_t own_peak_bytes(const struct run *run, int64_t peak_bytes)
{
    enum { LEFT_BYTES_MAX = 16 * 1024 * 1024 };
    const struct sandbox *box = run->box;
    if (box->mode != START_REUSED)
        return peak_bytes;
    const bool is_new = run->peak_restarted || peak_bytes > run->before.peak_memory_bytes;
    const bool began_clean = box->profile->group && run->before.memory_bytes <= box->first_bytes + LEFT_BYTES_MAX;
    return is_new && began_clean ? peak_bytes : UNMEASURED;
}

static void judge(struct run *run)
{
    const struct evidence *before = &run->before;
    struct outcome *out = run->out;
    complete_observed(run);
    OWNED_MEMORY char *error_line = last_line(&out->err.kept);
    run->seen.last_error_line = error_line;

    bool intact = run->seen.end == RELAY_OPEN;
    run->box->process_peak_bytes = fields_number(&run->report, "process_peak_bytes", 0);
    struct evidence evidence = sandbox_observe(run->box, !intact || (run->seen.exit_code != 0 && !run->seen.stopped));
    evidence.oom_kills = max64(evidence.oom_kills - max64(before->oom_kills, 0), run->out_of_memory);
    verdict_judge(&run->seen, &evidence, run->attempt->spec, run->attempt->policy, out);
    say_where_the_host_has_it(run);
    judge_state(run);
    if (run->patch_problem && out->status == STATUS_SUCCEEDED)
        outcome_set(out, STATUS_FAILED, REASON_PATCH_FAILED, "exited with code 0, but has no " PATCH_ARTIFACT ": %s",
                    run->patch_problem);
    run->box->idle = intact && !run->state_excess && out->status != STATUS_ERROR &&
                     (run->attempt->spec->step || out->status != STATUS_OOM);
    if (!run->seen.started)
        return;

    /* Only what was used since the job arrived. */
    bool witnessed = evidence.cpu_ms != UNMEASURED && before->cpu_ms != UNMEASURED;
    out->cpu_ms = witnessed ? evidence.cpu_ms - before->cpu_ms : fields_number(&run->report, "cpu_ms", UNMEASURED);
    out->peak_memory_bytes = own_peak_bytes(run, evidence.peak_memory_bytes);
}

static void describe_sandbox(const struct run *run)
{
    const struct sandbox *box = run->box;
    const struct attempt *attempt = run->attempt;
    run->out->start_mode = box->mode;
    run->out->enforced = json_deep_copy(box->enforced);
    run->out->image_digest = xstrdup(box->image ? box->image->digest : box->image_digest);
    if (!attempt->spec->preload.count || !box->profile->waits || !run->seen.exited ||
        fields_number(&run->report, "adopted", 0))
        return;
    OWNED_MEMORY char *detail =
        xasprintf("the job got a new interpreter: %s",
                  box->python_problem ? box->python_problem : "its command, environment or modules need one");
    OWNED(json) json_t *valid = json_lossy_text(detail);
    attempt->events.record(attempt->events.context, "preload_unused", json_string_value(valid));
}

static void describe_session(const struct run *run)
{
    const struct spec *spec = run->attempt->spec;
    if (spec->step && (run->box->idle ? fields_number(&run->report, "resident_lost", 0) : spec->session))
        findings_add(&run->out->findings, "session", "session_lost", "warned",
                     "the Python session has ended and its variables are gone; define them again in a new one");
}

void attempt_run(const struct attempt *attempt, struct sandbox *box, struct outcome *out)
{
    const bool peak_restarted = sandbox_restart_peak(box);
    OWNED(run)
    struct run run = {
        .attempt = attempt,
        .box = box,
        .out = out,
        .relay = {.channel = &box->channel, .terminal = attempt->terminal, .context = &run},
        .peak_restarted = peak_restarted,
        .before = sandbox_observe(box, false),
        .first_faults_at_limit = UNMEASURED,
        .collection = {attempt->spec->limits.artifacts_bytes, json_object_get(attempt->policy->json, "guardrails"),
                       box->worker->config->tmp_folder, attempt->spec->limits.memory_bytes},
    };
    /* Packages are full of sample keys and addresses, and a redacted tar is no tar. */
    run.collection.unscanned = attempt->spec->builds_setup ? "out/" SETUP_ARTIFACT : NULL;
    run.collection.reserved = repository_with_patch(attempt->spec->repos) ? PATCH_ARTIFACT : NULL;
    run.collection.scans_nothing = attempt->only_compiles;
    open_outputs(&run);
    struct error err;
    sandbox_follow_job(box, JOB_BEGINS);
    const bool conversed = converse(&run, &err);
    sandbox_follow_job(box, JOB_HAS_ENDED);
    gateway_link_finish(run.relay.gateway);
    if (box->tracer)
        take_trace(&run);
    if (conversed) {
        judge(&run);
    } else {
        enum reason code = run.seen.started ? REASON_INTERNAL : REASON_START_FAILED;
        outcome_set(out, STATUS_ERROR, err.code == CODE_DISK_FULL ? REASON_DISK_FULL : code, "%s", err.message);
        out->transient = err.kind == ERROR_TRANSIENT && !run.seen.exited; /* what has finished does not run again */
        out->started = run.seen.started;
    }
    describe_sandbox(&run);
    describe_session(&run);
}
