#include "runtimes/backends/runsc/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/files.h"
#include "jobs/base/units.h"

/* Counted from 1, as in proc(5). */
enum { STAT_NAME = 2, STAT_PARENT = 4, STAT_START_TIME = 22 };

struct member {
    long pid;
    long parent;
    long long started;
};

struct members {
    struct member *items;
    size_t count;
};

static void members_cleanup(struct members *list)
{
    free(list->items);
}

static bool members_contain(const struct members *list, long pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return true;
    return false;
}

static bool look_up(long pid, struct member *out)
{
    OWNED_MEMORY char *path = xasprintf("/proc/%ld/stat", pid);
    OWNED(buffer) struct buffer text = {0};
    /* The name may hold anything, brackets too. */
    char *rest =
        pid > 0 && file_read(path, 4 * KIB, &text, IGNORED_ERROR) && text.size ? strrchr(text.data, ')') : NULL;
    *out = (struct member){.pid = pid};
    const char *field;
    for (int number = STAT_NAME; (field = strsep(&rest, " ")); number++) {
        if (number == STAT_PARENT)
            out->parent = strtol(field, NULL, 10);
        if (number == STAT_START_TIME) {
            out->started = strtoll(field, NULL, 10);
            return true;
        }
    }
    return false;
}

static bool still_exists(const struct member *member)
{
    struct member now;
    return look_up(member->pid, &now) && now.started == member->started;
}

static bool add_descendants(struct members *tree, struct error *err)
{
    OWNED(strings) struct strings names = {0};
    OWNED(members) struct members all = {0};
    if (!folder_list("/proc", &names, err))
        return false;
    struct member found;
    for (size_t i = 0; i < names.count; i++)
        if (look_up(strtol(names.items[i], NULL, 10), &found))
            *APPEND(all.items, all.count) = found;
    for (size_t at = 0; at < tree->count; at++) {
        const struct member parent = tree->items[at];
        /* Only one that outlasted the search had that id throughout it. */
        if (!still_exists(&parent))
            continue;
        for (size_t i = 0; i < all.count; i++)
            if (all.items[i].parent == parent.pid && !members_contain(tree, all.items[i].pid))
                *APPEND(tree->items, tree->count) = all.items[i];
    }
    return true;
}

/* Ids mean nothing after a reboot, or in another PID namespace. */
static char *boot_and_namespace(void)
{
    OWNED(buffer) struct buffer boot = {0};
    char space[64] = "";
    file_read("/proc/sys/kernel/random/boot_id", 64, &boot, IGNORED_ERROR);
    bool named = readlink("/proc/self/ns/pid", space, sizeof(space) - 1) > 0;
    return xasprintf("%.36s/%s", buffer_text(&boot), named ? space : "");
}

bool process_tree_record(const char *record, pid_t head, struct error *err)
{
    OWNED(members) struct members tree = {0};
    struct member first;
    if (!look_up(head, &first))
        return error_set(err, "cannot find the sandbox's process in /proc");
    *APPEND(tree.items, tree.count) = first;
    if (!add_descendants(&tree, err))
        return false;

    OWNED_MEMORY char *boot = boot_and_namespace();
    OWNED(buffer) struct buffer lines = {0};
    for (size_t i = 0; i < tree.count; i++)
        buffer_printf(&lines, "%ld %lld %s\n", tree.items[i].pid, tree.items[i].started, boot);
    OWNED_FD int fd = open(record, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return (fd >= 0 && write_all(fd, lines.data, lines.size)) || error_errno(err, "cannot write %s", record);
}

static void read_living(char *lines, struct members *out)
{
    OWNED_MEMORY char *boot = boot_and_namespace();
    for (char *line; (line = strsep(&lines, "\n"));) {
        struct member member = {.pid = strtol(line, &line, 10)};
        member.started = strtoll(line, &line, 10);
        if (*line && same_text(line + 1, boot) && still_exists(&member) && !members_contain(out, member.pid))
            *APPEND(out->items, out->count) = member;
    }
}

static bool kill_member(const struct member *member, int64_t deadline_ms, struct error *err)
{
    /* Take hold of the process first and check it second, as its id may be someone else's by now. */
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, member->pid, 0);
    if (!still_exists(member))
        return true;
    if (process < 0 || syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) < 0)
        return errno == ESRCH || error_errno(err, "cannot kill the sandbox's process %ld", member->pid);
    struct pollfd ended = {.fd = process, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&ended, 1, clock_poll_timeout(deadline_ms))) > 0 ||
           error_set(err, "the sandbox's process %ld does not end", member->pid);
}

bool process_tree_end(const char *record, struct error *err)
{
    OWNED(buffer) struct buffer lines = {0};
    if (!file_read(record, MIB, &lines, err))
        return errno == ENOENT;
    OWNED(members) struct members tree = {0};
    read_living(lines.data, &tree);
    if (tree.count && !add_descendants(&tree, err))
        return false;

    /* Parents come first, so that none of them is left to start another. All are killed before any is waited for. */
    const int64_t deadline_ms = clock_steady_ms() + 30 * SECOND_MS;
    for (size_t i = 0; i < tree.count; i++)
        kill_member(&tree.items[i], 0, err);
    for (size_t i = 0; i < tree.count; i++)
        if (!kill_member(&tree.items[i], deadline_ms, err))
            return false;
    return true;
}
