/* libseccomp compiles the filters. One program is several of them in a row, and each answers or falls through:
 *   1. guards, which deny what the job's policy forbids whatever the profile says;
 *   2. ENOSYS for calls that are newer than the profile, which libseccomp could say only with a rule for each number;
 *   3. the profile. */
#include "runtimes/seccomp/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "runtimes/seccomp/profile.h"

EMBEDDED(allow_list_json)
EMBEDDED(root_calls_json)
DEFINE_OWNED(filter, void, seccomp_release)

enum {
    CALL_NUMBERS = 1024,        /* those above are x32's or private to ARM */
    MEMFD_NEVER_EXECUTABLE = 8, /* MFD_NOEXEC_SEAL, which older headers lack */
};

/* libseccomp probes the kernel on first use, and keeps the answers in globals without a lock. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t length_of(const struct buffer *code)
{
    return code->size / sizeof(struct sock_filter);
}

static bool refuse_rule(const struct seccomp_rule *rule, int status, struct error *err)
{
    OWNED_MEMORY char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, rule->call);
    return error_invalid(err, "libseccomp refuses a rule for %s: %s", name ? name : "a call",
                         status == -EEXIST ? "it contradicts an earlier one" : strerror(-status));
}

static bool export_locked(const struct seccomp_profile *profile, int fd, struct error *err)
{
    OWNED(filter) void *filter = seccomp_init(profile->default_action);
    if (!filter)
        return error_set(err, "libseccomp cannot start a filter with the profile's default action");
    /* A binary tree of calls, in place of a list. Before 2.5.4, libseccomp could build a wrong one. */
    const struct scmp_version *version = seccomp_version();
    if (profile->rule_count > 32 && version->major * 10000 + version->minor * 100 + version->micro >= 20504)
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    for (size_t i = 0; i < profile->other_architecture_count; i++)
        if (seccomp_arch_add(filter, profile->other_architectures[i]) != 0)
            return error_set(err, "libseccomp cannot add one of the profile's architectures");
    for (size_t i = 0; i < profile->rule_count; i++) {
        const struct seccomp_rule *rule = &profile->rules[i];
        if (rule->call < 0 && !profile->other_architecture_count)
            continue;
        int status = seccomp_rule_add_array(filter, rule->action, rule->call, rule->condition_count, rule->conditions);
        if (status != 0)
            return refuse_rule(rule, status, err);
    }
    int status = seccomp_export_bpf(filter, fd);
    return status == 0 || error_set(err, "libseccomp cannot write the filter: %s", strerror(-status));
}

static bool export(const struct seccomp_profile *profile, struct buffer *code, struct error *err)
{
    OWNED_FD int fd = memfd_create("seccomp", MFD_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot make a file for the filter");
    pthread_mutex_lock(&library_lock);
    bool exported = export_locked(profile, fd, err);
    pthread_mutex_unlock(&library_lock);
    if (exported && lseek(fd, 0, SEEK_SET) != 0)
        return error_errno(err, "cannot read the filter back");
    return exported && fd_stream(fd, sink_to_buffer, code, err);
}

/* Appends a filter of these rules alone. Where it would allow a call, it jumps to whatever follows it. */
static bool append_guard(const struct seccomp_profile *profile, struct seccomp_rule *rules, size_t count,
                         struct buffer *program, struct error *err)
{
    const struct seccomp_profile guard = {SCMP_ACT_ALLOW, rules, count, profile->other_architectures,
                                          profile->other_architecture_count};
    OWNED(buffer) struct buffer code = {0};
    if (!export(&guard, &code, err))
        return false;
    struct sock_filter *instructions = (void *)code.data;
    for (size_t i = 0; i < length_of(&code); i++)
        if (instructions[i].code == (BPF_RET | BPF_K) && instructions[i].k == SCMP_ACT_ALLOW)
            instructions[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(length_of(&code) - i - 1));
    buffer_append(program, code.data, code.size);
    return true;
}

/* Calls newer than the profile look absent rather than forbidden, as under runc, so that libc tries older ones. */
static void append_newer_calls(const struct seccomp_profile *profile, struct buffer *program)
{
    int newest = 0;
    for (size_t i = 0; i < profile->rule_count; i++)
        if (profile->rules[i].call > newest && profile->rules[i].call < CALL_NUMBERS)
            newest = profile->rules[i].call;
    const struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)newest, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, CALL_NUMBERS, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
    };
    if (profile->default_action != SCMP_ACT_ALLOW)
        buffer_append(program, code, sizeof(code));
}

static bool read_profile(const struct policy *policy, bool root, struct seccomp_profile *profile, struct error *err)
{
    OWNED(json) json_t *built_in = policy->seccomp ? NULL : json_loads(embedded_allow_list_json, 0, NULL);
    if (built_in && root) {
        OWNED(json) json_t *more = json_loads(embedded_root_calls_json, 0, NULL);
        json_array_extend(json_object_get(built_in, "syscalls"), more);
    }
    return seccomp_profile_read(policy->seccomp ? policy->seccomp : built_in, profile, err);
}

static bool compile(const struct seccomp_profile *profile, bool ip_sockets, bool executable_files, struct buffer *code,
                    struct error *err)
{
    const struct scmp_arg_cmp not_unix = {.arg = 0, .op = SCMP_CMP_NE, .datum_a = AF_UNIX};
    const struct scmp_arg_cmp unsealed = {.arg = 1, .op = SCMP_CMP_MASKED_EQ, .datum_a = MEMFD_NEVER_EXECUTABLE};
    struct seccomp_rule rules[4];
    size_t count = 0;
    if (!ip_sockets) {
        rules[count++] = (struct seccomp_rule){SCMP_SYS(socket), SCMP_ACT_ERRNO(EPERM), 1, {not_unix}};
        rules[count++] = (struct seccomp_rule){SCMP_SYS(socketpair), SCMP_ACT_ERRNO(EPERM), 1, {not_unix}};
        /* A ring makes sockets without the call. */
        rules[count++] = (struct seccomp_rule){.call = SCMP_SYS(io_uring_setup), .action = SCMP_ACT_ERRNO(EPERM)};
    }
    /* Such a file is on no mount that could be noexec. After ENOSYS, libraries use /dev/shm. */
    if (!executable_files)
        rules[count++] = (struct seccomp_rule){SCMP_SYS(memfd_create), SCMP_ACT_ERRNO(ENOSYS), 1, {unsealed}};
    if (count && !append_guard(profile, rules, count, code, err))
        return false;
    append_newer_calls(profile, code);
    if (!export(profile, code, err))
        return false;
    if (length_of(code) > BPF_MAXINSNS)
        return error_invalid(err, "it needs %zu instructions and the kernel takes %d; drop rules or architectures",
                             length_of(code), BPF_MAXINSNS);
    return true;
}

static bool compile_for(const struct policy *policy, bool ip_sockets, bool root, struct buffer *program,
                        struct error *err)
{
    /* The built-in list's programs are compiled once in a process, for each choice of these three. */
    static struct buffer built_in[2][2][2];
    const bool executable = root || policy->executable_workspace;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    OWNED(buffer) struct buffer own = {0};
    struct buffer *code = policy->seccomp ? &own : &built_in[ip_sockets][executable][root];
    pthread_mutex_lock(&lock);
    bool compiled = code->size;
    if (!compiled)
        compiled = read_profile(policy, root, &profile, err) && compile(&profile, ip_sockets, executable, code, err);
    if (compiled)
        buffer_append(program, code->data, code->size);
    else
        buffer_cleanup(code);
    pthread_mutex_unlock(&lock);
    return compiled || error_wrap(err, "the seccomp profile of policy \"%s\"", policy->name);
}

bool seccomp_compile(const struct policy *policy, bool ip_sockets, struct buffer *program, struct error *err)
{
    return compile_for(policy, ip_sockets, false, program, err);
}

bool seccomp_compile_for_root(const struct policy *policy, struct buffer *program, struct error *err)
{
    return compile_for(policy, true, true, program, err);
}

bool seccomp_forbid_unix_sockets(const struct policy *policy, struct buffer *program, struct error *err)
{
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    /* One end of a pair of datagram sockets can send to any path. SOCK_RAW gives such sockets too. */
    struct seccomp_rule rules[] = {
        {SCMP_SYS(socket), SCMP_ACT_ERRNO(EPERM), 1, {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_UNIX}}},
        {SCMP_SYS(socketpair), SCMP_ACT_ERRNO(EPERM), 1, {{1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_DGRAM}}},
        {SCMP_SYS(socketpair), SCMP_ACT_ERRNO(EPERM), 1, {{1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_RAW}}},
        {.call = SCMP_SYS(io_uring_setup), .action = SCMP_ACT_ERRNO(EPERM)},
    };
    return read_profile(policy, false, &profile, err) && append_guard(&profile, rules, COUNT_OF(rules), program, err);
}

bool seccomp_install(const char *profile_json, struct error *err)
{
    OWNED(json) json_t *json = json_loads(profile_json, 0, NULL);
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    OWNED(buffer) struct buffer code = {0};
    if (!seccomp_profile_read(json, &profile, err) || !compile(&profile, true, true, &code, err))
        return false;
    struct sock_fprog program = {(unsigned short)length_of(&code), (void *)code.data};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        return error_errno(err, "the kernel takes no seccomp filter");
    return true;
}

/* Whether the call passes with at least some arguments. */
static bool may_allow(const struct seccomp_profile *profile, int call)
{
    bool allowed = profile->default_action == SCMP_ACT_ALLOW;
    for (size_t i = 0; i < profile->rule_count; i++) {
        const struct seccomp_rule *rule = &profile->rules[i];
        if (rule->call == call && !rule->condition_count)
            return rule->action == SCMP_ACT_ALLOW;
        allowed |= rule->call == call && rule->action == SCMP_ACT_ALLOW;
    }
    return allowed;
}

/* What a dynamically linked program needs to be loaded, to print and to end. Where there are two, either will do. */
static const char *const needs[][2] = {
    {"execve"},
    {"openat"},
    {"read"},
    {"pread64"},
    {"brk"},
    {"futex"},
    {"newfstatat", "fstat"},
    {"mmap"},
    {"mprotect"},
    {"arch_prctl"},
    {"close"},
    {"write"},
    {"exit_group", "exit"},
};

static void find_lacking(const struct seccomp_profile *profile, struct strings *lacking)
{
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        bool exists = false, allowed = false;
        for (size_t j = 0; j < COUNT_OF(needs[i]) && needs[i][j]; j++) {
            const int call = seccomp_syscall_resolve_name(needs[i][j]);
            exists |= call >= 0;
            allowed |= call >= 0 && may_allow(profile, call);
        }
        if (exists && !allowed)
            strings_add(lacking, needs[i][0]);
    }
}

bool seccomp_check(const struct policy *policy, struct error *err)
{
    if (!policy->seccomp)
        return true;
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    OWNED(buffer) struct buffer code = {0};
    if (!read_profile(policy, false, &profile, err) || !compile(&profile, false, false, &code, err))
        return error_wrap(err, "the seccomp profile of policy \"%s\"", policy->name);
    OWNED(strings) struct strings lacking = {0};
    find_lacking(&profile, &lacking);
    if (!lacking.count)
        return true;
    OWNED_MEMORY char *names = strings_join(&lacking, ", ");
    return error_invalid(err, "the seccomp profile of policy \"%s\" cannot start a program: it must also allow %s",
                         policy->name, names);
}
