/* The program has three parts, each of which answers or falls through to the next:
 *   1. the guard: what the job's policy denies whatever the profile says;
 *   2. a binary search over runs of call numbers, for native calls whose answer does not depend on an argument;
 *   3. libseccomp's program for the rest: argument rules and other architectures.
 * libseccomp alone would do, but it spends longer on a few hundred plain rules than a cold start can spare. */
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
DEFINE_OWNED(filter, void, seccomp_release)

enum {
    SEARCHED_CALLS = 1024,
    MEMFD_NEVER_EXECUTABLE = 8, /* MFD_NOEXEC_SEAL, which older headers lack */
};

/* Not an action: the answer is the next part's. */
#define FALL_THROUGH UINT32_MAX

/* libseccomp probes the kernel on first use, and keeps the answers in globals without a lock. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

struct run {
    uint32_t first_call;
    uint32_t action;
};

static size_t length_of(const struct buffer *code)
{
    return code->size / sizeof(struct sock_filter);
}

static void emit(struct buffer *code, struct sock_filter instruction)
{
    buffer_append(code, &instruction, sizeof(instruction));
}

/* Appends a part, with each return of `action` turned into a jump to whatever follows it. */
static void append_falling_through(struct buffer *program, const struct buffer *part, uint32_t action)
{
    for (size_t i = 0; i < length_of(part); i++) {
        struct sock_filter instruction;
        memcpy(&instruction, part->data + i * sizeof(instruction), sizeof(instruction));
        if (instruction.code == (BPF_RET | BPF_K) && instruction.k == action)
            instruction = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(length_of(part) - i - 1));
        emit(program, instruction);
    }
}

static bool is_searched(const struct seccomp_rule *rule)
{
    return rule->call >= 0 && rule->call < SEARCHED_CALLS;
}

static bool refuse_rule(const struct seccomp_rule *rule, int status, struct error *err)
{
    OWNED_MEMORY char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, rule->call);
    return error_invalid(err, "libseccomp refuses a rule for %s: %s", name ? name : "a call",
                         status == -EEXIST ? "it contradicts an earlier one" : strerror(-status));
}

static bool export_locked(const struct seccomp_profile *profile, bool plain_rules_too, int fd, struct error *err)
{
    OWNED(filter) void *filter = seccomp_init(profile->default_action);
    if (!filter)
        return error_set(err, "libseccomp cannot start a filter with the profile's default action");
    for (size_t i = 0; i < profile->other_architecture_count; i++)
        if (seccomp_arch_add(filter, profile->other_architectures[i]) != 0)
            return error_set(err, "libseccomp cannot add one of the profile's architectures");
    for (size_t i = 0; i < profile->rule_count; i++) {
        const struct seccomp_rule *rule = &profile->rules[i];
        if (!plain_rules_too && !rule->condition_count && rule->call < SEARCHED_CALLS)
            continue;
        int status = seccomp_rule_add_array(filter, rule->action, rule->call, rule->condition_count, rule->conditions);
        if (status != 0)
            return refuse_rule(rule, status, err);
    }
    int status = seccomp_export_bpf(filter, fd);
    return status == 0 || error_set(err, "libseccomp cannot write the filter: %s", strerror(-status));
}

static bool export(const struct seccomp_profile *profile, bool plain_rules_too, struct buffer *code, struct error *err)
{
    OWNED_FD int fd = memfd_create("seccomp", MFD_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot make a file for the filter");
    pthread_mutex_lock(&library_lock);
    bool exported = export_locked(profile, plain_rules_too, fd, err);
    pthread_mutex_unlock(&library_lock);
    if (exported && lseek(fd, 0, SEEK_SET) != 0)
        return error_errno(err, "cannot read the filter back");
    return exported && fd_stream(fd, sink_to_buffer, code, err);
}

static bool append_guard(const struct seccomp_profile *profile, bool ip_sockets, bool executable_files,
                         struct buffer *program, struct error *err)
{
    struct seccomp_rule rules[4];
    struct seccomp_profile guard = *profile;
    guard.default_action = SCMP_ACT_ALLOW;
    guard.rules = rules;
    guard.rule_count = 0;
    if (!ip_sockets) {
        const struct scmp_arg_cmp not_unix = {.arg = 0, .op = SCMP_CMP_NE, .datum_a = AF_UNIX};
        rules[guard.rule_count++] = (struct seccomp_rule){SCMP_SYS(socket), SCMP_ACT_ERRNO(EPERM), 1, {not_unix}};
        rules[guard.rule_count++] = (struct seccomp_rule){SCMP_SYS(socketpair), SCMP_ACT_ERRNO(EPERM), 1, {not_unix}};
        /* A ring makes sockets without the call. */
        rules[guard.rule_count++] =
            (struct seccomp_rule){.call = SCMP_SYS(io_uring_setup), .action = SCMP_ACT_ERRNO(EPERM)};
    }
    if (!executable_files) {
        /* Such a file is on no mount that could be noexec. After ENOSYS, libraries use /dev/shm. */
        const struct scmp_arg_cmp unsealed = {.arg = 1, .op = SCMP_CMP_MASKED_EQ, .datum_a = MEMFD_NEVER_EXECUTABLE};
        rules[guard.rule_count++] =
            (struct seccomp_rule){SCMP_SYS(memfd_create), SCMP_ACT_ERRNO(ENOSYS), 1, {unsealed}};
    }
    OWNED(buffer) struct buffer code = {0};
    if (guard.rule_count && !export(&guard, true, &code, err))
        return false;
    append_falling_through(program, &code, SCMP_ACT_ALLOW);
    return true;
}

/* Each native call's action, or FALL_THROUGH where its arguments decide. */
static void tabulate(const struct seccomp_profile *profile, uint32_t actions[SEARCHED_CALLS])
{
    int newest = 0;
    for (size_t call = 0; call < SEARCHED_CALLS; call++)
        actions[call] = profile->default_action;
    for (size_t i = 0; i < profile->rule_count; i++) {
        const struct seccomp_rule *rule = &profile->rules[i];
        if (!is_searched(rule))
            continue;
        newest = rule->call > newest ? rule->call : newest;
        if (actions[rule->call] == profile->default_action || actions[rule->call] == FALL_THROUGH)
            actions[rule->call] = rule->condition_count ? FALL_THROUGH : rule->action;
    }
    /* Calls newer than the profile look absent rather than forbidden, as under runc, so that libc tries older ones. */
    if (profile->default_action != SCMP_ACT_ALLOW)
        for (int call = newest + 1; call < SEARCHED_CALLS; call++)
            actions[call] = SCMP_ACT_ERRNO(ENOSYS);
}

static void emit_search(struct buffer *code, const struct run *runs, size_t count)
{
    if (count == 1) {
        emit(code, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, runs->action));
        return;
    }
    size_t half = count / 2;
    OWNED(buffer) struct buffer lower = {0};
    emit_search(&lower, runs, half);
    if (length_of(&lower) <= UINT8_MAX) {
        emit(code, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, runs[half].first_call,
                                                (uint8_t)length_of(&lower), 0));
    } else { /* too far for a conditional jump */
        emit(code, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, runs[half].first_call, 0, 1));
        emit(code, (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)length_of(&lower)));
    }
    buffer_append(code, lower.data, lower.size);
    emit_search(code, runs + half, count - half);
}

static void append_search(const struct seccomp_profile *profile, struct buffer *program)
{
    uint32_t actions[SEARCHED_CALLS + 1];
    tabulate(profile, actions);
    actions[SEARCHED_CALLS] = FALL_THROUGH;
    struct run runs[SEARCHED_CALLS + 1];
    size_t count = 0;
    for (uint32_t call = 0; call <= SEARCHED_CALLS; call++)
        if (call == 0 || actions[call] != actions[call - 1])
            runs[count++] = (struct run){call, actions[call]};

    OWNED(buffer) struct buffer code = {0};
    emit(&code, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)));
    emit(&code, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0));
    emit(&code, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, FALL_THROUGH));
    emit(&code, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    emit_search(&code, runs, count);
    append_falling_through(program, &code, FALL_THROUGH);
}

static bool read_profile(const struct policy *policy, struct seccomp_profile *profile, struct error *err)
{
    OWNED(json) json_t *built_in = policy->seccomp ? NULL : json_loads(embedded_allow_list_json, 0, NULL);
    return seccomp_profile_read(policy->seccomp ? policy->seccomp : built_in, profile, err);
}

static bool compile(const struct seccomp_profile *profile, bool ip_sockets, bool executable_files, struct buffer *code,
                    struct error *err)
{
    if (!append_guard(profile, ip_sockets, executable_files, code, err))
        return false;
    append_search(profile, code);
    if (!export(profile, profile->other_architecture_count > 0, code, err))
        return false;
    if (length_of(code) > BPF_MAXINSNS)
        return error_invalid(err, "it needs %zu instructions and the kernel takes %d; drop rules or architectures",
                             length_of(code), BPF_MAXINSNS);
    return true;
}

bool seccomp_compile(const struct policy *policy, bool ip_sockets, struct buffer *program, struct error *err)
{
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    OWNED(buffer) struct buffer code = {0};
    if (!read_profile(policy, &profile, err) ||
        !compile(&profile, ip_sockets, policy->executable_workspace, &code, err))
        return error_wrap(err, "the seccomp profile of policy \"%s\"", policy->name);
    buffer_append(program, code.data, code.size);
    return true;
}

bool seccomp_forbid_unix_sockets(const struct policy *policy, struct buffer *program, struct error *err)
{
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    if (!read_profile(policy, &profile, err))
        return false;
    /* One end of a pair of datagram sockets can send to any path. For Unix sockets, SOCK_RAW is one more name for them.
     */
    struct seccomp_rule rules[] = {
        {SCMP_SYS(socket), SCMP_ACT_ERRNO(EPERM), 1, {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_UNIX}}},
        {SCMP_SYS(socketpair), SCMP_ACT_ERRNO(EPERM), 1, {{1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_DGRAM}}},
        {SCMP_SYS(socketpair), SCMP_ACT_ERRNO(EPERM), 1, {{1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_RAW}}},
        {.call = SCMP_SYS(io_uring_setup), .action = SCMP_ACT_ERRNO(EPERM)},
    };
    struct seccomp_profile guard = profile;
    guard.default_action = SCMP_ACT_ALLOW;
    guard.rules = rules;
    guard.rule_count = COUNT_OF(rules);
    OWNED(buffer) struct buffer code = {0};
    if (!export(&guard, true, &code, err))
        return false;
    append_falling_through(program, &code, SCMP_ACT_ALLOW);
    return true;
}

bool seccomp_install(const char *profile_json, struct error *err)
{
    OWNED(json) json_t *json = json_loads(profile_json, 0, NULL);
    OWNED(seccomp_profile) struct seccomp_profile profile = {0};
    OWNED(buffer) struct buffer code = {0};
    if (!seccomp_profile_read(json, &profile, err) || !compile(&profile, true, true, &code, err))
        return false;
    struct sock_fprog program = {(unsigned short)length_of(&code), (void *)code.data};
    return (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) ||
           error_errno(err, "the kernel takes no seccomp filter");
}

/* Whether the call passes with at least some arguments. */
static bool may_allow(const struct seccomp_profile *profile, const uint32_t actions[SEARCHED_CALLS], int call)
{
    if (actions[call] != FALL_THROUGH)
        return actions[call] == SCMP_ACT_ALLOW;
    for (size_t i = 0; i < profile->rule_count; i++)
        if (profile->rules[i].call == call && profile->rules[i].action == SCMP_ACT_ALLOW)
            return true;
    return profile->default_action == SCMP_ACT_ALLOW;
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
    uint32_t actions[SEARCHED_CALLS];
    tabulate(profile, actions);
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        bool exists = false, allowed = false;
        for (size_t j = 0; j < COUNT_OF(needs[i]) && needs[i][j]; j++) {
            struct seccomp_rule need = {.call = seccomp_syscall_resolve_name(needs[i][j])};
            exists |= is_searched(&need);
            allowed |= is_searched(&need) && may_allow(profile, actions, need.call);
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
    if (!read_profile(policy, &profile, err) || !compile(&profile, false, false, &code, err))
        return error_wrap(err, "the seccomp profile of policy \"%s\"", policy->name);
    OWNED(strings) struct strings lacking = {0};
    find_lacking(&profile, &lacking);
    if (!lacking.count)
        return true;
    OWNED_MEMORY char *names = strings_join(&lacking, ", ");
    return error_invalid(err, "the seccomp profile of policy \"%s\" cannot start a program: it must also allow %s",
                         policy->name, names);
}
