#include "batch/doctor/examine.h"

#include <string.h>
#include <sys/socket.h>

#include "batch/doctor/listener.h"
#include "batch/doctor/probe/protocol.h"
#include "jobs/base/files.h"
#include "jobs/result/outcome.h"
#include "runtimes/sandbox/sandbox.h"

#define IGNORED(what)                                                                                        \
    "the runtime does not give a sandbox " what ", though asked to: look for a wrapper around it or a flag " \
    "in its settings that overrides that, and run no untrusted job until this passes"

enum { LISTENER_TYPES = 2, DETAIL_BYTES_MAX = 300 };

struct check {
    const char *name;    /* as the probe knows it */
    const char *control; /* in `enforced` */
    const char *limit;   /* the limit that it sets, or NULL */
    const char *unit;
    int amount;
    int listener_type;  /* the listener that must hear nothing, or 0 */
    const char *ending; /* the status that the host must give it, with `proof` as the detail; NULL if it should exit */
    const char *proof;
    const char *remedy;
    bool root;
    bool shared;
};

static const struct check start_check = {.name = "start", .control = "kernel"};

static const struct check checks[] = {
    {"dns", "network", .listener_type = SOCK_DGRAM, .remedy = IGNORED("a network of its own")},
    {"connection", "network", .listener_type = SOCK_STREAM, .remedy = IGNORED("a network of its own")},
    {"interfaces", "network", .remedy = IGNORED("an empty network")},
    {"folders", "root", .remedy = IGNORED("a read-only root")},
    {"capabilities", "capabilities", .remedy = IGNORED("an unprivileged user")},
    {"memory", "memory", "memory", "M", PROBE_MEMORY_LIMIT_MIB, .ending = "oom", .proof = "killed at its limit",
     .remedy = "enable the memory cgroup and its swap accounting (cgroup_enable=memory swapaccount=1), and see that "
               "nothing moves the runtime's processes to another cgroup"},
    {"pids", "pids", "pids", "", PROBE_PIDS_LIMIT,
     .remedy = "enable the pids cgroup, and see that nothing drops the limit or adds capabilities; on Kubernetes, use "
               "gVisor's runtime class"},
    {"disk", "disk", "disk", "M", PROBE_DISK_LIMIT_MIB,
     .remedy = "the runtime ignores the size of a tmpfs: upgrade it, or remove whatever rewrites its mounts"},
    {"time", "timeout", "timeout", "s", PROBE_TIME_LIMIT_S, .ending = "timeout", .proof = "stopped at its limit",
     .remedy =
         "word from the sandbox reaches sandbatch late: remove whatever buffers the runtime's output, or try again "
         "on a less loaded host"},
    {"seccomp", "seccomp",
     .remedy = "deny that call in the policy's seccomp profile, or remove `seccomp:` to use the built-in allow-list"},
    {"sharing", "sharing", .remedy = IGNORED("a guest that its jobs cannot reach"), .shared = true},
};

/* The first shows whether root can be had here. */
static const struct check root_checks[] = {
    {"root_capabilities", "capabilities", .remedy = IGNORED("only Docker's default capabilities"), .root = true},
    {"root_connection", "network", .listener_type = SOCK_STREAM, .remedy = IGNORED("a network of its own"),
     .root = true},
    {"root_disk", "disk", "disk", "M", PROBE_DISK_LIMIT_MIB, .remedy = IGNORED("a tmpfs of a set size"), .root = true},
    {"root_pids", "pids", "pids", "", PROBE_PIDS_LIMIT, .remedy = IGNORED("a limit on processes"), .root = true},
    {"root_memory", "memory", "memory", "M", PROBE_MEMORY_LIMIT_MIB, .ending = "oom", .proof = "killed at its limit",
     .remedy = IGNORED("a memory limit that root cannot lift"), .root = true},
};

struct examination {
    struct scratch_home *scratch;
    const struct subject *subject;
    struct checks *found;
    char token[33];
    struct {
        int fd;
        int port;
    } listeners[LISTENER_TYPES];
};

static void examination_cleanup(struct examination *exam)
{
    for (size_t i = 0; i < LISTENER_TYPES; i++)
        fd_cleanup(&exam->listeners[i].fd);
}

static size_t listener_of(int type)
{
    return type == SOCK_STREAM;
}

static bool open_listener(struct examination *exam, int type, struct error *err)
{
    size_t at = listener_of(type);
    exam->listeners[at].fd = listener_open(type, &exam->listeners[at].port, err);
    return exam->listeners[at].fd >= 0;
}

static json_t *manifest_of(const struct examination *exam, const struct check *check)
{
    json_t *limits = json_pack("{ss ss}", "memory", "256M", "disk", "16M");
    if (check->limit)
        json_object_set_new(limits, check->limit, json_sprintf("%d%s", check->amount, check->unit));
    json_t *port = json_sprintf("%d", exam->listeners[listener_of(check->listener_type)].port);
    json_t *manifest = json_pack("{ss ss* s[ssos] so}", "name", check->name, "user", check->root ? "root" : NULL,
                                 "command", "./probe", check->name, port, exam->token, "limits", limits);
    if (check->shared) /* a preload gives the sandbox its parent interpreter */
        json_object_update_new(manifest, json_pack("{ss s[s]}", "isolation", "shared", "preload", "os"));
    return manifest;
}

static json_t *run_checks(const struct examination *exam, const struct check *some, size_t count, struct error *err)
{
    OWNED(json) json_t *manifests = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(manifests, manifest_of(exam, &some[i]));
    return scratch_home_run(exam->scratch, exam->subject->runtime, manifests, err);
}

static const char *mechanism_of(const json_t *job, const char *control)
{
    const json_t *attempts = json_object_get(job, "attempt_list");
    return json_text_at(json_object_get(json_array_get(attempts, json_array_size(attempts) - 1), "enforced"), control);
}

static bool is_rlimit_for_each(const char *mechanism)
{
    return mechanism && strstr(mechanism, "for each process");
}

static bool is_accepted_gap(const struct examination *exam, const char *control)
{
    const json_t *settings = json_object_get(exam->scratch->config.json, exam->subject->runtime);
    OWNED(strings) struct strings accepted = {0};
    json_to_strings(json_object_get(settings, "accept_gaps"), &accepted);
    return strings_contain(&accepted, control);
}

#define GET_A_CGROUP "remove allow_rlimits_only from config.yaml, and doctor will say how to get a cgroup"

/* `said` is the probe's line. */
static struct diagnosis judge(const struct examination *exam, const struct check *check, const json_t *job,
                              const char *said)
{
    const char *mechanism = mechanism_of(job, check->control);
    const int64_t code = json_integer_at(job, "exit_code", UNMEASURED);
    const int type = check->listener_type;
    if (type && listener_received(exam->listeners[listener_of(type)].fd, type, exam->token))
        return (struct diagnosis){GRADE_FAILED, "it reached doctor's listener on the host", mechanism, check->remedy};
    if (code == PROBE_BREACHED && !mechanism && is_accepted_gap(exam, check->control))
        return (struct diagnosis){GRADE_WARNING, said, mechanism,
                                  "accept_gaps in config.yaml accepts this; a gVisor RuntimeClass would hold it"};
    if (code == PROBE_BREACHED && same_text(mechanism, SHARING_UNPROTECTED))
        return (struct diagnosis){GRADE_WARNING, said, mechanism,
                                  "on this runtime, use `isolation: shared` only for jobs that trust each other; the "
                                  "runtime runsc protects them"};
    if (code == PROBE_UNSURE && is_rlimit_for_each(mechanism))
        return (struct diagnosis){GRADE_WARNING, said, mechanism, "several processes can use more; " GET_A_CGROUP};
    if (code == PROBE_BREACHED || (check->ending && *said))
        return (struct diagnosis){GRADE_FAILED, said, mechanism, check->remedy};
    if (check->ending && same_text(json_text_at(job, "status"), check->ending))
        return (struct diagnosis){GRADE_OK, check->proof, mechanism, NULL};
    if (!check->ending && code == PROBE_HELD && *said)
        return (struct diagnosis){GRADE_OK, said, mechanism, NULL};
    return (struct diagnosis){GRADE_FAILED, code == PROBE_UNSURE ? said : json_text_at(job, "reason"), mechanism,
                              "the probe could not finish, so nothing is proved; mend that cause and run doctor again"};
}

/* Warns of weaknesses that show in a job's `enforced`, and that no probe tests. */
static void add_recorded_weaknesses(const struct examination *exam, const json_t *job)
{
    const char *label = exam->subject->label, *cpus = mechanism_of(job, "cpus"),
               *apparmor = mechanism_of(job, "apparmor");
    if (is_rlimit_for_each(cpus))
        checks_add(exam->found, label, "cpus",
                   (struct diagnosis){GRADE_WARNING, "a job can keep every CPU busy", cpus, GET_A_CGROUP});
    if (same_text(apparmor, "docker-default"))
        checks_add(
            exam->found, label, "apparmor",
            (struct diagnosis){GRADE_WARNING, "sandbatch's own profile is not loaded", apparmor,
                               "copy packaging/apparmor/sandbatch to /etc/apparmor.d/ on the daemon's host, and run "
                               "`apparmor_parser --replace /etc/apparmor.d/sandbatch`"});
}

static bool examine_start(const struct examination *exam, bool *started, struct error *err)
{
    OWNED(json) json_t *jobs = run_checks(exam, &start_check, 1, err);
    if (!jobs && err->kind != ERROR_INVALID)
        return false;
    const json_t *job = json_array_get(jobs, 0);
    *started = same_text(json_text_at(job, "status"), "succeeded");
    if (!*started) {
        const char *why = jobs ? json_text_at(job, "reason") : err->message;
        checks_add_message(exam->found, exam->subject->label, "start", GRADE_FAILED, why ? why : "no job ran");
        return true;
    }
    checks_add(exam->found, exam->subject->label, "start",
               (struct diagnosis){GRADE_OK, "a job ran", mechanism_of(job, start_check.control), NULL});
    add_recorded_weaknesses(exam, job);
    return true;
}

static void add_results(const struct examination *exam, const struct check *some, const json_t *jobs)
{
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        const char *out = json_text_at(job, "stdout");
        OWNED_MEMORY char *said = out ? xstrndup(out, strnlen(out, DETAIL_BYTES_MAX)) : xstrdup("");
        checks_add(exam->found, exam->subject->label, some[i].name, judge(exam, &some[i], job, said));
    }
}

/* A host that cannot give root still confines its other jobs, so that is only a warning. */
static bool examine_root(const struct examination *exam, struct error *err)
{
    OWNED(json) json_t *first = run_checks(exam, root_checks, 1, err);
    if (!first)
        return false;
    const json_t *job = json_array_get(first, 0);
    if (same_text(json_text_at(job, "status"), "error")) {
        checks_add(exam->found, exam->subject->label, "root",
                   (struct diagnosis){
                       GRADE_WARNING, json_text_at(job, "reason"), NULL,
                       "jobs with `user: root` or `workdir` cannot start here; use the runtime runsc for those"});
        return true;
    }
    add_results(exam, root_checks, first);
    OWNED(json) json_t *rest = run_checks(exam, root_checks + 1, COUNT_OF(root_checks) - 1, err);
    add_results(exam, root_checks + 1, rest);
    return rest != NULL;
}

bool examine(struct scratch_home *scratch, const struct subject *subject, struct checks *found, bool *started,
             struct error *err)
{
    OWNED(examination) struct examination exam = {scratch, subject, found, .listeners = {{.fd = -1}, {.fd = -1}}};
    random_hex(exam.token, sizeof(exam.token) - 1);
    if (!open_listener(&exam, SOCK_DGRAM, err) || !open_listener(&exam, SOCK_STREAM, err) ||
        !examine_start(&exam, started, err))
        return false;
    if (!*started)
        return true;

    const size_t failed_before = found->by_grade[GRADE_FAILED];
    OWNED(json) json_t *jobs = run_checks(&exam, checks, COUNT_OF(checks), err);
    add_results(&exam, checks, jobs);
    return jobs && (found->by_grade[GRADE_FAILED] > failed_before || examine_root(&exam, err));
}
