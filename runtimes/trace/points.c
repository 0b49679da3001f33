/* gVisor does not send every message. It drops one that is larger than its socket's buffer, as when a program has a
 * huge environment, and counts that. It also drops one whose text is not UTF-8, and does not count that. So each call
 * that matters is asked for a second time as a raw point, which has no text and always arrives. */
#include "runtimes/trace/points.h"

#include <arpa/inet.h>
#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "points.pb-c.h"
#include "runtimes/channel/trace_marks.h"

/* Asking. */

enum { WITH_CWD = 1, WITH_FOLDER = 2 };

/* If a point lacks a field that is asked of it, gVisor traces nothing at all. Every build has these. */
static void ask(json_t *points, const char *name, int extras)
{
    json_t *context = json_pack("[sss*]", "time", "group_id", extras & WITH_CWD ? "cwd" : NULL);
    json_t *optional = json_pack("[s*]", extras & WITH_FOLDER ? "fd_path" : NULL);
    json_array_append_new(
        points, json_pack("{ss so so}", "name", name, "context_fields", context, "optional_fields", optional));
}

static void ask_raw(json_t *points, int number, const char *moment)
{
    OWNED_MEMORY char *name = xasprintf("syscall/sysno/%d/%s", number, moment);
    ask(points, name, 0);
}

static json_t *wanted_points(void)
{
    json_t *points = json_array();
    ask(points, "sentry/clone", 0);
    ask(points, "sentry/execve", WITH_CWD);
    ask(points, "sentry/exit_notify_parent", 0);
    ask(points, "syscall/clone/exit", 0);
    ask(points, "syscall/connect/exit", 0);
    ask(points, "syscall/execve/exit", WITH_CWD);
    ask(points, "syscall/execveat/exit", WITH_CWD | WITH_FOLDER);
    ask(points, "syscall/openat/exit", WITH_CWD | WITH_FOLDER);
    ask_raw(points, SYS_openat, "enter");
    /* A raw exit gets the context fields that were asked of its entry. */
    ask_raw(points, SYS_execve, "enter");
    ask_raw(points, SYS_execve, "exit");
    ask_raw(points, SYS_execveat, "enter");
    ask_raw(points, SYS_execveat, "exit");
#ifdef SYS_open /* not on arm64 */
    ask(points, "syscall/fork/exit", 0);
    ask(points, "syscall/vfork/exit", 0);
    ask(points, "syscall/open/exit", WITH_CWD);
    ask(points, "syscall/creat/exit", WITH_CWD);
    ask_raw(points, SYS_open, "enter");
    ask_raw(points, SYS_creat, "enter");
#endif
    return points;
}

json_t *points_config(const char *endpoint)
{
    /* While the socket is full, the call waits. So a job that outruns the reader is slowed, and nothing is lost. */
    json_t *sink = json_pack("{ss s{ss si ss}}", "name", "remote", "config", "endpoint", endpoint, "retries", 100000000,
                             "backoff_max", "2ms");
    return json_pack("{s{ss so s[o]}}", "trace_session", "name", "Default", "points", wanted_points(), "sinks", sink);
}

/* Reading. */

static char *text_of(ProtobufCBinaryData bytes)
{
    return bytes.len ? xstrndup((const char *)bytes.data, bytes.len) : NULL;
}

static void read_common(const Point__Context *context, const Point__Result *result, struct point *out)
{
    if (context) {
        out->pid = context->pid;
        out->time_ms = context->time_ns / 1000000;
        out->cwd = text_of(context->cwd);
    }
    if (result)
        out->error_number = (int)result->error_number;
}

static void read_argv(const ProtobufCBinaryData *words, size_t count, struct point *out)
{
    for (size_t i = 0; i < count; i++) {
        OWNED_MEMORY char *word = text_of(words[i]);
        strings_add(&out->argv, word ? word : "");
    }
}

static void read_clone(const void *unpacked, struct point *out)
{
    const Point__Clone *message = unpacked;
    read_common(message->context, NULL, out);
    out->kind = POINT_CLONE;
    out->created_pid = message->created_pid;
}

static void read_execve(const void *unpacked, struct point *out)
{
    const Point__Execve *message = unpacked;
    read_common(message->context, NULL, out);
    read_argv(message->argv, message->n_argv, out);
    out->kind = POINT_EXEC;
    out->path = text_of(message->path);
}

static void read_exit(const void *unpacked, struct point *out)
{
    const Point__Exit *message = unpacked;
    read_common(message->context, NULL, out);
    out->kind = POINT_EXIT;
    out->wait_status = message->wait_status;
}

static void read_raw_call(const void *unpacked, struct point *out)
{
    const Point__RawCall *call = unpacked;
    read_common(call->context, call->result, out);
    if (call->number != SYS_execve && call->number != SYS_execveat)
        out->kind = POINT_OPEN_BEGIN;
    else if (call->result)
        out->kind = POINT_EXEC_RETURN;
}

static void read_open_call(const void *unpacked, struct point *out)
{
    const Point__OpenCall *call = unpacked;
    read_common(call->context, call->result, out);
    out->kind = POINT_OPEN;
    out->folder = text_of(call->folder);
    out->path = text_of(call->path);
    out->writes = !(call->flags & O_PATH) && (call->flags & (O_ACCMODE | O_CREAT | O_TRUNC));
    out->is_mark = call->folder_fd == TRACE_MARK_FD;
}

static void read_execve_call(const void *unpacked, struct point *out)
{
    const Point__ExecveCall *call = unpacked;
    read_common(call->context, call->result, out);
    read_argv(call->argv, call->n_argv, out);
    out->kind = POINT_EXEC_CALL;
    out->folder = text_of(call->folder);
    out->path = text_of(call->path);
}

static void read_fork_call(const void *unpacked, struct point *out)
{
    const Point__ForkCall *call = unpacked;
    read_common(call->context, call->result, out);
    out->kind = POINT_FORK_CALL;
}

static void read_connect_call(const void *unpacked, struct point *out)
{
    const Point__ConnectCall *call = unpacked;
    read_common(call->context, call->result, out);
    union {
        struct sockaddr_in ip4;
        struct sockaddr_in6 ip6;
        struct sockaddr_un local;
    } to;
    memset(&to, 0, sizeof(to));
    if (call->address.len)
        memcpy(&to, call->address.data, call->address.len < sizeof(to) ? call->address.len : sizeof(to));

    char ip[INET6_ADDRSTRLEN];
    const sa_family_t family = to.ip4.sin_family;
    const int port = ntohs(to.ip4.sin_port); /* both families have it there */
    if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&to.ip6.sin6_addr))
        out->address = xasprintf("%s:%d", inet_ntop(AF_INET, &to.ip6.sin6_addr.s6_addr[12], ip, sizeof(ip)), port);
    else if (family == AF_INET6)
        out->address = xasprintf("[%s]:%d", inet_ntop(AF_INET6, &to.ip6.sin6_addr, ip, sizeof(ip)), port);
    else if (family == AF_INET)
        out->address = xasprintf("%s:%d", inet_ntop(AF_INET, &to.ip4.sin_addr, ip, sizeof(ip)), port);
    else if (family == AF_UNIX && to.local.sun_path[0])
        out->path = xstrndup(to.local.sun_path, sizeof(to.local.sun_path));
    else if (family == AF_UNIX)
        out->address = xasprintf("@%.*s", (int)sizeof(to.local.sun_path) - 1, to.local.sun_path + 1);
    else
        return; /* AF_UNSPEC ends a connection, and netlink leads only to gVisor's kernel */
    out->kind = POINT_CONNECT;
}

/* By the numbers of gVisor's enum MessageType. */
static const struct {
    const ProtobufCMessageDescriptor *layout;
    void (*read)(const void *unpacked, struct point *out);
} types[] = {
    [2] = {&point__clone__descriptor, read_clone},
    [3] = {&point__execve__descriptor, read_execve},
    [4] = {&point__exit__descriptor, read_exit},
    [6] = {&point__raw_call__descriptor, read_raw_call},
    [7] = {&point__open_call__descriptor, read_open_call},
    [10] = {&point__connect_call__descriptor, read_connect_call},
    [11] = {&point__execve_call__descriptor, read_execve_call},
    [23] = {&point__fork_call__descriptor, read_fork_call},
    [29] = {&point__fork_call__descriptor, read_fork_call},
};

bool point_read(const uint8_t *message, size_t size, struct point *out)
{
    struct {
        uint16_t size;
        uint16_t type;
        uint32_t dropped_count;
    } header;
    if (size < sizeof(header))
        return false;
    memcpy(&header, message, sizeof(header));
    const size_t header_size = le16toh(header.size), type = le16toh(header.type);
    if (header_size < sizeof(header) || header_size > size)
        return false;
    out->dropped_count = le32toh(header.dropped_count);
    if (type >= COUNT_OF(types) || !types[type].read)
        return true;

    ProtobufCMessage *unpacked =
        protobuf_c_message_unpack(types[type].layout, NULL, size - header_size, message + header_size);
    if (!unpacked)
        return false;
    types[type].read(unpacked, out);
    protobuf_c_message_free_unpacked(unpacked, NULL);
    return true;
}

void point_cleanup(struct point *point)
{
    free(point->cwd);
    free(point->folder);
    free(point->path);
    free(point->address);
    strings_cleanup(&point->argv);
}
