#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/environment.h"
#include "runtimes/guest/guest.h"
#include "runtimes/guest/lasting.h"
#include "runtimes/guest/pod.h"
#include "runtimes/guest/ports.h"
#include "runtimes/guest/pty.h"
#include "runtimes/guest/trace_marks.h"

enum { OUTPUT_CHUNK_BYTES = 64 * 1024, BACKLOG_BYTES = 256 * 1024 };
/* Waking for each line of a program that flushes them all would cost more than its writes do. So after a small read the
 * guest lets output gather for a moment. */
enum { SMALL_READ_BYTES = 4096, GATHER_MS = 2 };
/* How often it looks whether the last process has ended, during the grace. Not all of them are its children. */
enum { LOOK_AGAIN_MS = 50 };

struct running {
    struct guest *guest;
    struct child child;
    struct ports ports;
    struct pty *pty;
    bool ended;
    int wait_status;
    struct resident_report by_resident;
    bool stopped;
    bool too_many_processes;
    struct buffer refusal; /* why a session's step was not run */
    int64_t process_peak_bytes;
    int64_t deadline_ms; /* steady. The host keeps one too, but the host may be suspended. */
    int64_t grace_ms;
    bool in_grace; /* SIGTERM has been sent, and deadline_ms is that of the kill */
};

/* Queues what a pipe holds now, and says how many bytes that was. */
static size_t relay_output(struct guest *guest, int *fd, enum frame_type type)
{
    char chunk[OUTPUT_CHUNK_BYTES];
    ssize_t got = *fd < 0 ? 0 : read(*fd, chunk, sizeof(chunk));
    if (got > 0)
        channel_send(&guest->channel, type, 0, chunk, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        fd_cleanup(fd);
    return got > 0 ? (size_t)got : 0;
}

/* A process that lasts may never stop printing, so then this takes only as much as a pipe can hold. */
static void relay_last_output(struct guest *guest, struct child *child, bool has_writers)
{
    enum { PIPE_BYTES_MAX = 1024 * 1024 };
    for (size_t total = 0, got = 1; got && (!has_writers || total < 2 * PIPE_BYTES_MAX); total += got) {
        got = relay_output(guest, &child->out_fd, FRAME_STDOUT);
        got += relay_output(guest, &child->err_fd, FRAME_STDERR);
    }
}

static void reap(struct running *run)
{
    struct signalfd_siginfo notice;
    while (read(run->guest->reaping_fd, &notice, sizeof(notice)) > 0)
        continue;
    int status;
    struct rusage usage;
    for (pid_t pid; !run->ended && (pid = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage)) > 0;) {
        resident_notice(run->guest, pid, status);
        run->process_peak_bytes = max64(run->process_peak_bytes, (int64_t)usage.ru_maxrss * 1024);
        run->ended = pid == run->child.pid && !WIFSTOPPED(status);
        run->wait_status = status;
    }
}

static void hear_resident(struct running *run)
{
    if (!resident_report(run->guest, &run->by_resident))
        return;
    run->ended = true;
    run->wait_status = (int)run->by_resident.wait_status;
}

/* Every process gets the signal, because a shell passes none on. A forker has blocked it. A session that waits for its
 * next step would die of it, so beside one only the command's own group gets it. */
static void begin_grace(struct running *run)
{
    const struct resident *resident = &run->guest->resident;
    if (run->in_grace || run->ended)
        return;
    run->in_grace = true;
    run->deadline_ms = min64(run->deadline_ms, clock_steady_ms()) + run->grace_ms;
    const bool session_waits = resident->pid && !resident->forks && !resident->busy;
    if (run->guest->lasting.active)
        lasting_signal_step(run->guest, SIGTERM);
    else
        kill(session_waits ? -run->child.pid : -1, SIGTERM);
}

/* During the grace the command's children may still be saving their work, though a shell above them has died. */
static bool has_finished(const struct running *run)
{
    const struct guest *guest = run->guest;
    if (!run->ended || !run->in_grace)
        return run->ended;
    return guest->lasting.active ? !lasting_signal_step(guest, 0) : !any_process_but(guest->resident.pid);
}

static bool take_frames(struct running *run)
{
    struct frame frame;
    enum frame_status status;
    while ((status = channel_next(&run->guest->channel, &frame)) == FRAME_FOUND) {
        if (frame_is_stream(frame.type))
            streams_receive(&run->ports.streams, &frame);
        pty_receive(run->pty, &frame, run->child.pid);
        if (frame.type == FRAME_STOP && frame.size)
            begin_grace(run);
        run->stopped |= frame.type == FRAME_STOP && !frame.size;
    }
    return status == FRAME_MISSING && !run->guest->channel.closed;
}

/* Relays until the command ends, its time is up or the host says stop. A child may still hold the pipes open. */
static bool supervise(struct running *run, struct error *err)
{
    struct guest *guest = run->guest;
    struct channel *channel = &guest->channel;
    enum { HOST_IN, HOST_OUT, CHILDREN, RESIDENT, JOB_OUT, JOB_ERR, TERMINAL, LASTING, PORTS };
    struct pollfd watched[PORTS + PORTS_POLL_MAX];
    int64_t gather_until_ms = 0;
    while (take_frames(run) && channel_write(channel)) {
        if (run->grace_ms && !clock_poll_timeout(run->deadline_ms))
            begin_grace(run);
        int left_ms = clock_poll_timeout(run->deadline_ms);
        if (has_finished(run) || run->stopped || !left_ms)
            return true;
        if (run->ended)
            left_ms = (int)min64(left_ms, LOOK_AGAIN_MS);
        const int gather_ms = clock_poll_timeout(gather_until_ms);
        const bool room = !gather_ms && channel->outgoing.size < BACKLOG_BYTES;
        watched[HOST_IN] = (struct pollfd){channel->in_fd, POLLIN, 0};
        watched[HOST_OUT] = (struct pollfd){channel->outgoing.size ? channel->out_fd : -1, POLLOUT, 0};
        watched[CHILDREN] = (struct pollfd){guest->reaping_fd, POLLIN, 0};
        watched[RESIDENT] = (struct pollfd){guest->resident.busy ? guest->resident.line_fd : -1, POLLIN, 0};
        watched[JOB_OUT] = (struct pollfd){room ? run->child.out_fd : -1, POLLIN, 0};
        watched[JOB_ERR] = (struct pollfd){room ? run->child.err_fd : -1, POLLIN, 0};
        pty_flush(run->pty);
        watched[TERMINAL] = (struct pollfd){run->pty->typed.size ? run->pty->master_fd : -1, POLLOUT, 0};
        watched[LASTING] = (struct pollfd){guest->lasting.active ? guest->lasting.output_fd : -1, POLLIN, 0};
        size_t port_count = ports_poll_set(&run->ports, watched + PORTS);
        const int wait_ms = watch_process_count(guest, gather_ms ? gather_ms : left_ms, &run->too_many_processes);
        if (poll(watched, PORTS + port_count, wait_ms) < 0 && errno != EINTR)
            return error_errno(err, "cannot poll");

        size_t read_bytes = 0;
        if (watched[JOB_OUT].revents)
            read_bytes += relay_output(guest, &run->child.out_fd, FRAME_STDOUT);
        if (watched[JOB_ERR].revents)
            read_bytes += relay_output(guest, &run->child.err_fd, FRAME_STDERR);
        if (read_bytes && read_bytes < SMALL_READ_BYTES)
            gather_until_ms = clock_steady_ms() + GATHER_MS;
        ports_serve(&run->ports, watched + PORTS, port_count);
        if (watched[LASTING].revents)
            lasting_drop_output(guest);
        if (watched[RESIDENT].revents)
            hear_resident(run);
        if (watched[CHILDREN].revents)
            reap(run);
        if (watched[HOST_IN].revents)
            channel_read(channel);
    }
    return error_set(err, "the host has gone");
}

static int64_t children_cpu_ms(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

/* Where the limit is a cgroup's, which a container can see. An rlimit keeps no count. */
static void note_refused_processes(struct buffer *report)
{
    OWNED(buffer) struct buffer events = {0};
    if ((file_read("/sys/fs/cgroup/pids.events", 4096, &events, IGNORED_ERROR) ||
         file_read("/sys/fs/cgroup/pids/pids.events", 4096, &events, IGNORED_ERROR)) &&
        starts_with(buffer_text(&events), "max "))
        fields_add(report, "refused_processes", "%d", !starts_with(events.data, "max 0"));
}

static int start_on_terminal(struct running *run, struct launch *plan)
{
    plan->in_fd = run->pty->replica_fd;
    plan->on_terminal = true;
    int failure = launch(run->guest, plan, &run->child);
    fd_cleanup(&run->child.out_fd);
    run->child.out_fd = fcntl(run->pty->master_fd, F_DUPFD_CLOEXEC, 0);
    return failure;
}

static int start_command(struct running *run, const struct buffer *job, int64_t *cpu_before_ms, struct buffer *report)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(strings) struct strings own_env = {0};
    OWNED(strings) struct strings env = {0};
    fields_list(job, "arg", &argv);
    fields_list(job, "env", &own_env);
    fields_list(&run->guest->boot, "env", &env);
    strings_addf(&own_env, "SANDBATCH_DEADLINE=%" PRId64,
                 (clock_now_ms() + fields_number(job, "timeout_ms", 0)) / SECOND_MS);
    environment_merge(&env, &own_env);

    const char *in_path = fields_text(job, "stdin");
    OWNED_FD int in_fd = open(in_path ? in_path : "/dev/null", O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (in_fd < 0)
        return errno;
    struct launch plan = {&argv, &env, in_fd, in_path, .cpu_limit_s = fields_number(job, "cpu_limit_s", 0)};
    if (run->pty->master_fd >= 0)
        return start_on_terminal(run, &plan);

    /* The host adds a shell command's words where the shell would do nothing but run them. */
    OWNED(strings) struct strings words = {0};
    fields_list(job, "word", &words);
    struct launch python = plan;
    python.argv = words.count ? &words : &argv;
    bool adopted;
    if (fields_text(job, "session") && session_is_meant(python.argv)) {
        adopted = session_adopt(run->guest, &python, &run->child, cpu_before_ms, &run->refusal);
    } else {
        adopted = interpreter_adopt(run->guest, &python, &run->child, cpu_before_ms);
    }
    if (adopted) {
        fields_add(report, "adopted", "1");
        *cpu_before_ms += children_cpu_ms();
        return 0;
    }
    if (in_path)
        unlink(in_path);
    *cpu_before_ms = children_cpu_ms();
    return run->refusal.size ? 0 : launch(run->guest, &plan, &run->child);
}

static void end_as_refused(struct running *run)
{
    enum { CANNOT_EXECUTE = 126 };
    OWNED_MEMORY char *line = xasprintf("sandbatch: this step was not run: %s\n", run->refusal.data);
    channel_send(&run->guest->channel, FRAME_STDERR, 0, line, strlen(line));
    buffer_cleanup(&run->refusal);
    run->ended = true;
    run->wait_status = W_EXITCODE(CANNOT_EXECUTE, 0);
}

static bool run_command(struct guest *guest, const struct buffer *job, struct buffer *report, struct error *err)
{
    const int64_t started_ms = clock_steady_ms(), deadline_ms = started_ms + fields_number(job, "timeout_ms", 0);
    OWNED(pty) struct pty pty = NO_PTY;
    struct running run = {.guest = guest,
                          .pty = &pty,
                          .child = NO_CHILD,
                          .deadline_ms = deadline_ms,
                          .grace_ms = fields_number(job, "grace_ms", 0)};
    const bool keeps_processes = fields_text(job, "keep_processes");
    if (!lasting_begin_step(guest, keeps_processes, err) || !pty_open(&pty, job, err) ||
        !ports_open(&run.ports, &guest->channel, job, err))
        return false;
    int64_t cpu_before_ms = 0, oom_kills_before = pod_oom_kills(guest);
    int failure = start_command(&run, job, &cpu_before_ms, report);
    if (run.refusal.size)
        end_as_refused(&run);
    bool supervised = failure || supervise(&run, err);
    const int64_t ended_ms = clock_steady_ms();
    fields_add(report, "run_ms", "%" PRId64, ended_ms - started_ms);
    fields_add(report, "timed_out", "%d", ended_ms >= deadline_ms);

    const bool leaves_processes = keeps_processes && run.ended && !run.in_grace && !guest->resident.busy;
    if (!leaves_processes)
        end_job_processes(guest, &run.by_resident);
    trace_mark(MARK_ALIVE, 0, "");
    if (guest->resident.lost)
        fields_add(report, "resident_lost", "1");
    guest->resident.lost = false;
    ports_close(&run.ports);
    guest->accepted_connections += run.ports.accepted_connections;
    relay_last_output(guest, &run.child, leaves_processes);
    if (leaves_processes)
        lasting_adopt_output(guest, &run.child);
    child_cleanup(&run.child);
    /* A cluster reports a memory kill only once the container has ended. Under cgroup v2 the kernel ends it. */
    if ((!run.ended || run.wait_status) && pod_oom_kills(guest) > oom_kills_before)
        return pod_leave_after_oom_kill(guest, err);

    if (failure)
        fields_add(report, "errno", "%d", failure);
    else if (run.ended && WIFSIGNALED(run.wait_status))
        fields_add(report, "signal", "%d", WTERMSIG(run.wait_status));
    else if (run.ended)
        fields_add(report, "code", "%d", WEXITSTATUS(run.wait_status));
    if (run.too_many_processes)
        fields_add(report, "refused_processes", "1");
    if (!run.ended || run.wait_status) {
        note_full_mounts(guest, report);
        note_refused_processes(report);
    }
    fields_add(report, "process_peak_bytes", "%" PRId64, max64(run.process_peak_bytes, run.by_resident.peak_bytes));
    fields_add(report, "cpu_ms", "%" PRId64, max64(children_cpu_ms() + run.by_resident.cpu_ms - cpu_before_ms, 0));
    return supervised;
}

bool job_run(struct guest *guest, const struct buffer *job, struct error *err)
{
    OWNED(buffer) struct buffer problem = {0};
    OWNED(buffer) struct buffer start = {0};
    OWNED(buffer) struct buffer report = {0};
    OWNED(strings) struct strings baseline = {0};
    OWNED_MEMORY char *collected = fields_text(job, "collect") ? place_of(fields_text(job, "collect")) : NULL;
    const char *state_folder = fields_text(job, "state");
    if (fields_text(job, "no_folders")) { /* the names are the program's to use */
        rmdir(WORKSPACE "/in");
        rmdir(WORKSPACE "/out");
    }
    if (!unpack(guest, state_folder, &problem, err))
        return false;
    if (collected && fields_number(job, "changes_only", 0))
        collect_baseline(collected, &baseline);

    /* Before the command can run, so that the host never takes a job that has run for one that has not. */
    if (problem.size)
        fields_add(&start, "unpack_problem", "%s", problem.data);
    if (!link_send(guest, FRAME_STARTED, start.data, start.size, err))
        return false;
    bool has_command = fields_text(job, "arg");
    if (problem.size)
        fields_add(&report, "run_ms", "0");
    else if (!has_command && collected && !file_exists(collected))
        fields_add(&report, "errno", "%d", ENOENT);
    else if (!has_command)
        fields_add(&report, "code", "0");
    else if (!run_command(guest, job, &report, err))
        return false;

    const bool succeeded = fields_number(&report, "code", -1) == 0;
    const bool sends_state = succeeded || fields_text(job, "state_always");
    return link_send(guest, FRAME_EXITED, report.data, report.size, err) &&
           collect(guest, collected ? collected : "", &baseline, job, succeeded, err) &&
           (!state_folder || !collected || !sends_state || state_send(guest, state_folder, err));
}
