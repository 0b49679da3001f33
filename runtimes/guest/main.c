#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "runtimes/guest/build_step.h"
#include "runtimes/guest/cpus.h"
#include "runtimes/guest/defaults.h"
#include "runtimes/guest/guest.h"
#include "runtimes/guest/lasting.h"
#include "runtimes/guest/overlay.h"
#include "runtimes/guest/pod.h"
#include "runtimes/guest/privileges.h"
#include "runtimes/guest/protection.h"
#include "runtimes/guest/trace_marks.h"

static bool take_over(struct guest *guest, struct error *err)
{
    /* The guest kills every process that it can signal, which is safe only in a sandbox of its own. */
    if (getpid() != 1)
        return error_set(err, "the guest must be a sandbox's first process");

    sigset_t all, children;
    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &all, NULL);
    guest->reaping_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    umask(022);
    raise_soft_limit(RLIMIT_NOFILE); /* as in a container; runsc passes on the worker's, often 1024 */
    if (guest->reaping_fd < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        (getuid() != 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) || !fd_set_nonblocking(STDIN_FILENO) ||
        !fd_set_nonblocking(STDOUT_FILENO))
        return error_errno(err, "cannot set up the guest");
    return true;
}

static bool prepare_workspace(const struct guest *guest, struct error *err)
{
    const char *named = fields_text(&guest->boot, "workdir"), *workdir = named ? named : WORKSPACE;
    if (!make_folders(workdir, 0755, err) || chdir(workdir) < 0)
        return error_errno(err, "cannot enter the workdir %s", workdir);
    defaults_write();
    if (fields_text(&guest->boot, "makes_layer")) /* what /workspace holds is up to the Dockerfile */
        return true;
    return make_folders(WORKSPACE "/in", 0755, err) && make_folders(WORKSPACE "/out", 0755, err) &&
           (guest->root || make_folders(WORKSPACE "/.home", 0755, err));
}

/* Before an overlay can come between. */
static void identify_inputs(struct guest *guest)
{
    OWNED(strings) struct strings paths = {0};
    fields_list(&guest->boot, "identify", &paths);
    struct stat about;
    for (size_t i = 0; i < paths.count && lstat(paths.items[i], &about) == 0; i++)
        fields_add(&guest->identities, "identity", IDENTITY_FORMAT, (uintmax_t)about.st_dev, (uintmax_t)about.st_ino,
                   paths.items[i]);
}

/* Ends as the job's user, on the job's root. */
static bool become_job_user(struct guest *guest, struct error *err)
{
    const char *apparmor_profile = fields_text(&guest->boot, "apparmor");
    bool escapable = false;
    guest->root = fields_text(&guest->boot, "root");
    guest->under_gvisor = guest->root && kernel_is_gvisor();
    if (!overlay_enter(guest, &escapable, err) ||
        (apparmor_profile && !privileges_enter_apparmor(apparmor_profile, err)))
        return false;
    if (guest->root && !privileges_keep_root(&guest->filter, !escapable, err))
        return false;
    if (fields_text(&guest->boot, "protect") && !protection_begin(guest, err))
        return false;
    if (!guest->root && !guest->is_protected && guest->began_as_root && !privileges_drop_all(err))
        return false;
    return prctl(PR_SET_DUMPABLE, 0) == 0 ||
           error_errno(err, "cannot set up the guest"); /* a change of user resets it */
}

/* Programs size their pools by the CPUs that they see. Under gVisor the mask pins nothing on the host. */
static void show_cpus(int64_t count)
{
    cpu_set_t cpus;
    if (count <= 0 || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
        return;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && count-- <= 0)
            CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
}

static bool say_ready(struct guest *guest, const struct buffer *python_problem, struct error *err)
{
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "version", "%d", CHANNEL_VERSION);
    buffer_append(&fields, guest->identities.data, guest->identities.size);
    if (python_problem && python_problem->size)
        fields_add(&fields, "python_problem", "%s", python_problem->data);
    return link_send(guest, FRAME_READY, fields.data, fields.size, err);
}

/* Every process inherits it, a waiting interpreter too. It is the soft limit, so a program may still raise its own. */
static bool limit_stack(int64_t bytes, struct error *err)
{
    struct rlimit limit;
    if (!bytes || getrlimit(RLIMIT_STACK, &limit) != 0)
        return true;
    limit.rlim_cur = (rlim_t)bytes;
    return setrlimit(RLIMIT_STACK, &limit) == 0 || error_errno(err, "the runtime does not allow limits.stack");
}

static bool set_up(struct guest *guest, struct error *err)
{
    if (!guest->filter.size)
        return error_set(err, "the host sent no seccomp filter");
    if (fields_text(&guest->boot, "trace"))
        trace_marks_enable();
    learn_writable(guest, &guest->boot);
    identify_inputs(guest);
    if (!become_job_user(guest, err) || !prepare_workspace(guest, err) ||
        !limit_stack(fields_number(&guest->boot, "stack_bytes", 0), err))
        return false;
    show_cpus(fields_number(&guest->boot, "visible_cpus", 0));
    OWNED(buffer) struct buffer problem = {0};
    if (fields_number(&guest->boot, "python", 0))
        interpreter_prepare(guest, &problem);
    /* The first job could otherwise write to a file that a preload has made and mapped. */
    if (guest->is_protected && guest->resident.pid && !(reset_folders(guest, err) && prepare_workspace(guest, err)))
        return false;
    if (fields_text(&guest->boot, "shared"))
        reset_describe(guest, &guest->clean_state);
    resident_call(guest);
    return say_ready(guest, &problem, err);
}

static bool reset(struct guest *guest, struct error *err)
{
    if (!reset_folders(guest, err) || !reset_confirm(guest, err) || !prepare_workspace(guest, err) ||
        !say_ready(guest, NULL, err))
        return false;
    resident_call(guest); /* it forks while the host records the last job */
    return true;
}

static bool obey(struct guest *guest, const struct frame *frame, struct buffer *fields, struct error *err)
{
    switch (frame->type) {
    case FRAME_FILTER:
        return sink_to_buffer(&guest->filter, frame->payload, frame->size, err);
    case FRAME_FIELDS:
        return sink_to_buffer(fields, frame->payload, frame->size, err);
    case FRAME_BOOT:
        buffer_append(&guest->boot, fields->data, fields->size);
        buffer_resize(fields, 0);
        return set_up(guest, err);
    case FRAME_JOB: {
        bool ran = job_run(guest, fields, err);
        buffer_resize(fields, 0);
        return ran;
    }
    case FRAME_LIST_FILES:
    case FRAME_SEND_FILES: {
        bool answered = (frame->type == FRAME_LIST_FILES ? changes_list : changes_send)(guest, fields, err);
        buffer_resize(fields, 0);
        return answered;
    }
    case FRAME_RESET:
        return reset(guest, err);
    case FRAME_PING:
        return say_ready(guest, NULL, err);
    default:
        return true; /* a STOP or a stream's frame that crossed with the end of the last job */
    }
}

static int print_kernel(void)
{
    struct utsname kernel = {0};
    uname(&kernel);
    const char *name = kernel_is_gvisor() ? GUEST_KERNEL_GVISOR : kernel.release;
    return !write_all(STDOUT_FILENO, name, strlen(name));
}

int main(int argc, char **argv)
{
    if (argc >= 2 && same_text(argv[1], POD_INSTALL_ARGUMENT))
        return pod_install(argv[2]);
    if (argc == 2 && same_text(argv[1], GUEST_KERNEL_ARGUMENT))
        return print_kernel();
    if (argc >= 2 && same_text(argv[1], GUEST_STEP_ARGUMENT))
        return build_step_main(argv + 2);

    struct guest guest = {
        .channel = {.in_fd = STDIN_FILENO, .out_fd = STDOUT_FILENO}, .waiting = NO_CHILD, .resident.line_fd = -1};
    struct buffer fields = {0};
    struct frame frame;
    struct error err;
    guest.in_pod = argc == 2 && same_text(argv[1], POD_RUN_ARGUMENT);
    guest.began_as_root = getuid() == 0;
    if (take_over(&guest, &err) && cpus_mount_list(argc, argv, &err) && (!guest.in_pod || pod_enter(&guest, &err)))
        while (lasting_receive(&guest, &frame, &err) && obey(&guest, &frame, &fields, &err))
            continue;
    if (guest.channel.closed)
        return 0;
    link_send(&guest, FRAME_FAULT, err.message, strlen(err.message), &err);
    return 1;
}
