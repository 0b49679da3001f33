/* Runs compiled programs in a small interpreter, so that every call can be asked about and none is made. */
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "runtimes/seccomp/profile.h"
#include "runtimes/seccomp/seccomp.h"

#define ALLOWED SCMP_ACT_ALLOW
#define DENIED SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)
#define ASK(program, name, ...) \
    interpret(program, (struct seccomp_data){SCMP_SYS(name), seccomp_arch_native(), 0, {__VA_ARGS__}}, NULL)

static uint32_t interpret(const struct buffer *program, struct seccomp_data call, size_t *steps)
{
    const struct sock_filter *code = (const void *)program->data;
    uint32_t value = 0;
    for (size_t at = 0; at < program->size / sizeof(*code); at++) {
        struct sock_filter now = code[at];
        if (steps)
            ++*steps;
        if (now.code == (BPF_RET | BPF_K))
            return now.k;
        if (now.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)&call + now.k, sizeof(value));
        else if (now.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= now.k;
        else if (now.code == (BPF_JMP | BPF_JA))
            at += now.k;
        else if (now.code == (BPF_JMP | BPF_JEQ | BPF_K))
            at += value == now.k ? now.jt : now.jf;
        else if (now.code == (BPF_JMP | BPF_JGE | BPF_K))
            at += value >= now.k ? now.jt : now.jf;
        else if (now.code == (BPF_JMP | BPF_JGT | BPF_K))
            at += value > now.k ? now.jt : now.jf;
        else
            fail_msg("unknown instruction %#x", now.code);
    }
    fail_msg("the program ran off its end");
    return 0;
}

/* Takes JSON with ' for ". NULL gives NULL, which is the built-in list. */
static json_t *parse(const char *text)
{
    if (!text)
        return NULL;
    OWNED_MEMORY char *quoted = xstrdup(text);
    for (char *quote; (quote = strchr(quoted, '\''));)
        *quote = '"';
    json_t *json = json_loads(quoted, 0, NULL);
    assert_non_null(json);
    return json;
}

static struct buffer compile_json(const json_t *json, bool lenient)
{
    struct buffer program = {0};
    struct error err;
    const struct policy policy = {.name = "test", .seccomp = json, .executable_workspace = lenient};
    assert_ok(seccomp_compile(&policy, lenient, &program, &err), &err);
    return program;
}

static struct buffer compile(const char *text, bool lenient)
{
    OWNED(json) json_t *json = parse(text);
    return compile_json(json, lenient);
}

static void the_built_in_list_denies_what_reaches_into_the_kernel(void **state)
{
    (void)state;
    static const char *const names[] = {"ptrace",
                                        "process_vm_readv",
                                        "process_vm_writev",
                                        "bpf",
                                        "io_uring_setup",
                                        "io_uring_enter",
                                        "chroot",
                                        "mount",
                                        "fsopen",
                                        "pivot_root",
                                        "unshare",
                                        "setns",
                                        "keyctl",
                                        "perf_event_open",
                                        "userfaultfd",
                                        "pidfd_getfd",
                                        "init_module",
                                        "open_by_handle_at"};
    OWNED(buffer) struct buffer program = compile(NULL, true);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct seccomp_data call = {.nr = seccomp_syscall_resolve_name(names[i]), .arch = seccomp_arch_native()};
        assert_int_equal(interpret(&program, call, NULL), DENIED);
    }
    static const uint64_t namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWNET,   CLONE_NEWPID,
                                          CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        assert_int_equal(ASK(&program, clone, namespaces[i] | SIGCHLD), DENIED);
    assert_int_equal(ASK(&program, clone, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND), ALLOWED);
    assert_int_equal(ASK(&program, clone3, 0), ABSENT);
    assert_int_equal(ASK(&program, socket, AF_INET6), ALLOWED);
    assert_int_equal(ASK(&program, socket, AF_PACKET), DENIED);
    assert_int_equal(ASK(&program, socket, AF_VSOCK), DENIED);
    assert_int_equal(interpret(&program, (struct seccomp_data){.nr = 900, .arch = seccomp_arch_native()}, NULL),
                     ABSENT);
    assert_int_equal(interpret(&program, (struct seccomp_data){.nr = 3, .arch = SCMP_ARCH_X86}, NULL), SCMP_ACT_KILL);
}

static void no_profile_grants_ip_sockets_or_executable_memory_files(void **state)
{
    (void)state;
    static const char *const profiles[] = {NULL, "{'defaultAction': 'SCMP_ACT_ALLOW'}"};
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        OWNED(buffer) struct buffer strict = compile(profiles[i], false), lenient = compile(profiles[i], true);
        assert_int_equal(ASK(&strict, socket, AF_UNIX), ALLOWED);
        assert_int_equal(ASK(&strict, socket, AF_INET), DENIED);
        assert_int_equal(ASK(&strict, socket, UINT64_C(1) << 32 | AF_INET), DENIED);
        assert_int_equal(ASK(&strict, io_uring_setup, 0), DENIED);
        assert_int_equal(ASK(&strict, memfd_create, 0, MFD_CLOEXEC), ABSENT);
        assert_int_equal(ASK(&lenient, socket, AF_INET), ALLOWED);
        assert_int_equal(ASK(&lenient, memfd_create, 0, MFD_CLOEXEC), ALLOWED);
    }
}

static void a_second_architecture_is_no_way_round_the_socket_rule(void **state)
{
    (void)state;
    OWNED(buffer)
    struct buffer program = compile("{'defaultAction': 'SCMP_ACT_ALLOW', 'archMap': ["
                                    "{'architecture': 'SCMP_ARCH_X86_64', 'subArchitectures': ['SCMP_ARCH_X86']},"
                                    "{'architecture': 'SCMP_ARCH_AARCH64', 'subArchitectures': ['SCMP_ARCH_ARM']}]}",
                                    false);
    bool x86 = seccomp_arch_native() == SCMP_ARCH_X86_64;
    uint32_t other = x86 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM;
    enum { READ = 3, X86_SOCKET = 359, ARM_SOCKET = 281, X86_SOCKETCALL = 102, SOCKETCALL_SOCKET = 1 };
    assert_int_equal(interpret(&program, (struct seccomp_data){.nr = READ, .arch = other}, NULL), ALLOWED);
    struct seccomp_data direct = {x86 ? X86_SOCKET : ARM_SOCKET, other, 0, {AF_INET}};
    struct seccomp_data multiplexed = {X86_SOCKETCALL, other, 0, {SOCKETCALL_SOCKET}};
    assert_int_equal(interpret(&program, direct, NULL), DENIED);
    assert_int_equal(interpret(&program, x86 ? multiplexed : direct, NULL), DENIED);
}

static void plain_calls_are_answered_in_a_few_steps(void **state)
{
    (void)state;
    OWNED(buffer) struct buffer program = compile(NULL, false);
    size_t most_steps = 0;
    for (int nr = 0; nr < 500; nr++) {
        size_t steps = 0;
        const struct seccomp_data call = {.nr = nr, .arch = seccomp_arch_native()};
        if (interpret(&program, call, &steps) == ALLOWED && steps > most_steps)
            most_steps = steps;
    }
    /* An older libseccomp could build a wrong tree, so with one the calls must be in a list, which is slower. */
    const struct scmp_version *version = seccomp_version();
    const bool has_sound_tree = version->major * 10000 + version->minor * 100 + version->micro >= 20504;
    assert_in_range(most_steps, has_sound_tree ? 1 : 49, has_sound_tree ? 48 : 500);
}

static void rules_mean_what_they_mean_in_docker(void **state)
{
    (void)state;
    OWNED(buffer)
    struct buffer program =
        compile("{'defaultAction': 'SCMP_ACT_ERRNO', 'defaultErrnoRet': 13, 'syscalls': ["
                "{'name': 'read', 'action': 'SCMP_ACT_ALLOW', 'args': null, 'includes': {}},"
                "{'names': ['write', 'not_yet_invented'], 'action': 'SCMP_ACT_ERRNO'},"
                "{'names': ['close'], 'action': 'SCMP_ACT_ERRNO', 'errnoRet': 28},"
                "{'names': ['mount'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'caps': ['CAP_SYS_ADMIN']}},"
                "{'names': ['chdir'], 'action': 'SCMP_ACT_ALLOW', 'excludes': {'caps': ['CAP_SYS_ADMIN']}},"
                "{'names': ['dup'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'arches': ['amd64', 'arm64'], "
                "'minKernel': '4.8'}},"
                "{'names': ['dup3'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'arches': ['s390x']}},"
                "{'names': ['fsync'], 'action': 'SCMP_ACT_ALLOW', 'includes': {'minKernel': '99.0'}},"
                "{'names': ['flock'], 'action': 'SCMP_ACT_ALLOW', 'excludes': {'arches': ['amd64', 'arm64']}},"
                "{'names': ['kill'], 'action': 'SCMP_ACT_ALLOW', 'args': ["
                "  {'index': 0, 'op': 'SCMP_CMP_GT', 'value': 5}, {'index': 1, 'op': 'SCMP_CMP_EQ', 'value': 9}]},"
                "{'names': ['umask'], 'action': 'SCMP_ACT_ALLOW', 'args': ["
                "  {'index': 0, 'op': 'SCMP_CMP_EQ', 'value': 1}, {'index': 0, 'op': 'SCMP_CMP_EQ', 'value': 2}]},"
                "{'names': ['clone3'], 'action': 'SCMP_ACT_KILL_PROCESS'}]}",
                true);
    const uint32_t by_default = SCMP_ACT_ERRNO(EACCES);
    const uint32_t cases[][2] = {
        {ASK(&program, read, 0), ALLOWED},
        {ASK(&program, write, 0), DENIED},
        {ASK(&program, close, 0), SCMP_ACT_ERRNO(ENOSPC)},
        {ASK(&program, mount, 0), by_default},
        {ASK(&program, chdir, 0), ALLOWED},
        {ASK(&program, dup, 0), ALLOWED},
        {ASK(&program, dup3, 0), by_default},
        {ASK(&program, fsync, 0), by_default},
        {ASK(&program, flock, 0), by_default},
        {ASK(&program, kill, 6, 9), ALLOWED},
        {ASK(&program, kill, 5, 9), by_default},
        {ASK(&program, kill, 6, 8), by_default},
        {ASK(&program, umask, 1), ALLOWED},
        {ASK(&program, umask, 2), ALLOWED},
        {ASK(&program, umask, 3), by_default},
        {ASK(&program, clone3, 0), SCMP_ACT_KILL_PROCESS},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (cases[i][0] != cases[i][1])
            fail_msg("case %zu gave %#x", i, cases[i][0]);
}

/* Adds the same random rules to a profile and to a libseccomp filter. */
static void add_random_rules(json_t *rules, scmp_filter_ctx filter, unsigned *seed, int calls)
{
    for (int nr = 0; nr < calls; nr++) {
        OWNED_MEMORY char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, nr);
        int kind = nr == calls - 1 ? 1 : rand_r(seed) % 5, number = 2 + rand_r(seed) % 30;
        if (!name || kind == 0)
            continue;
        json_t *rule = json_pack("{ss ss si}", "name", name, "action", kind % 2 ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO",
                                 "errnoRet", number);
        bool conditional = kind > 2 && number % 4 == 0;
        if (conditional)
            json_object_set_new(rule, "args", json_pack("[{si ss si}]", "index", 0, "op", "SCMP_CMP_EQ", "value", 1));
        json_array_append_new(rules, rule);
        assert_int_equal(seccomp_rule_add(filter, kind % 2 ? ALLOWED : SCMP_ACT_ERRNO(number), nr, conditional,
                                          SCMP_A0(SCMP_CMP_EQ, 1, 0)),
                         0);
    }
}

static void the_search_agrees_with_libseccomp_on_random_profiles(void **state)
{
    (void)state;
    const int calls = SCMP_SYS(faccessat2) + 1;
    for (unsigned round = 0, seed = 1; round < 20; round++) {
        OWNED(json) json_t *profile = parse("{'defaultAction': 'SCMP_ACT_ERRNO', 'syscalls': []}");
        scmp_filter_ctx filter = seccomp_init(DENIED);
        add_random_rules(json_object_get(profile, "syscalls"), filter, &seed, calls);
        OWNED_FD int fd = memfd_create("expected", MFD_CLOEXEC);
        assert_int_equal(seccomp_export_bpf(filter, fd), 0);
        seccomp_release(filter);
        OWNED(buffer) struct buffer expected = {0}, program = compile_json(profile, true);
        struct error err;
        lseek(fd, 0, SEEK_SET);
        assert_ok(fd_stream(fd, sink_to_buffer, &expected, &err), &err);
        for (int i = 0; i < 2 * calls; i++) {
            struct seccomp_data call = {i / 2, seccomp_arch_native(), 0, {(uint64_t)i % 2}};
            assert_int_equal(interpret(&program, call, NULL), interpret(&expected, call, NULL));
        }
    }
}

static void a_bad_profile_is_refused_with_the_place_and_the_cause(void **state)
{
    (void)state;
#define RULE(text) "{'defaultAction': 'SCMP_ACT_ALLOW', 'syscalls': [{'action': 'SCMP_ACT_ERRNO', " text "}]}"
    static const char *const cases[][2] = {
        {"[]", "expected a JSON object"},
        {"{}", "the defaultAction is missing"},
        {"{'defaultAction': 'SCMP_ACT_NOTIFY'}", "unsupported defaultAction \"SCMP_ACT_NOTIFY\""},
        {"{'defaultAction': 'SCMP_ACT_ALLOW', 'syscalls': {}}", "\"syscalls\" must be a list"},
        {RULE("'names': ['bpf'], 'arg': []"), "syscalls[0]: unsupported key \"arg\""},
        {RULE("'names': []"), "give either"},
        {RULE("'names': ['mkdri']"), "knows no call \"mkdri\""},
        {RULE("'names': [1]"), "must hold strings"},
        {RULE("'name': 'bpf', 'errnoRet': 70000"), "from 0 to 4095"},
        {RULE("'name': 'bpf', 'args': [{'index': 6, 'op': 'SCMP_CMP_EQ'}]"), "args[0]: \"index\" must be"},
        {RULE("'names': ['execve', 'mmap', 'bpf']"), "cannot start a program: it must also allow execve, mmap"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED(json) json_t *json = parse(cases[i][0]);
        struct error err;
        assert_false(seccomp_check(&(struct policy){.name = "test", .seccomp = json}, &err));
        assert_int_equal(err.kind, ERROR_INVALID);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_list_denies_what_reaches_into_the_kernel),
        cmocka_unit_test(no_profile_grants_ip_sockets_or_executable_memory_files),
        cmocka_unit_test(a_second_architecture_is_no_way_round_the_socket_rule),
        cmocka_unit_test(plain_calls_are_answered_in_a_few_steps),
        cmocka_unit_test(rules_mean_what_they_mean_in_docker),
        cmocka_unit_test(the_search_agrees_with_libseccomp_on_random_profiles),
        cmocka_unit_test(a_bad_profile_is_refused_with_the_place_and_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
