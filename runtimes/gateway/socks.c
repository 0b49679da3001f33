#include "runtimes/gateway/socks.h"

#include <string.h>

#include "jobs/base/files.h"

enum { METHOD_NONE = 0, METHOD_UNACCEPTABLE = 0xff, COMMAND_CONNECT = 1 };
enum { TYPE_IPV4 = 1, TYPE_NAME = 3, TYPE_IPV6 = 4 };

static bool take(int fd, void *out, size_t size, struct error *err)
{
    return read_full(fd, out, size) == (ssize_t)size || error_set(err, "the SOCKS request ended early");
}

static bool greet(int fd, struct error *err)
{
    uint8_t head[2], methods[UINT8_MAX];
    if (!take(fd, head, sizeof(head), err) || !take(fd, methods, head[1], err))
        return false;
    bool agreed = memchr(methods, METHOD_NONE, head[1]);
    uint8_t answer[] = {SOCKS_VERSION, agreed ? METHOD_NONE : METHOD_UNACCEPTABLE};
    if (!write_all(fd, answer, sizeof(answer)))
        return error_errno(err, "greeting a SOCKS client");
    return agreed || error_invalid(err, "the SOCKS proxy takes no user name or password");
}

static bool read_host(int fd, uint8_t type, char host[static UINT8_MAX + 1], struct error *err)
{
    if (type == TYPE_NAME) {
        uint8_t size;
        if (!take(fd, &size, 1, err) || !take(fd, host, size, err))
            return false;
        host[size] = '\0';
        return strlen(host) == size || error_invalid(err, "a host name cannot hold a NUL");
    }
    struct address address;
    if (!take(fd, address.bytes, type == TYPE_IPV4 ? 4 : sizeof(address.bytes), err))
        return false;
    if (type == TYPE_IPV4)
        address = address_from_ipv4(address.bytes);
    struct address_text spelled = address_text(&address);
    memcpy(host, spelled.text, sizeof(spelled.text));
    return true;
}

static bool refuse(int fd, enum socks_reply reply)
{
    socks_answer(fd, reply);
    return false;
}

bool socks_read_request(int fd, struct endpoint *out, struct error *err)
{
    struct {
        uint8_t version, command, reserved, type;
    } head;
    char host[UINT8_MAX + 1];
    uint8_t port[2];
    if (!greet(fd, err) || !take(fd, &head, sizeof(head), err))
        return false;
    if (head.version != SOCKS_VERSION) {
        error_invalid(err, "the SOCKS proxy speaks only version 5");
        return refuse(fd, SOCKS_FAILED);
    }
    if (head.command != COMMAND_CONNECT) {
        error_invalid(err, "the SOCKS proxy only connects: it does not listen or carry UDP");
        return refuse(fd, SOCKS_UNKNOWN_COMMAND);
    }
    if (head.type != TYPE_NAME && head.type != TYPE_IPV4 && head.type != TYPE_IPV6) {
        error_invalid(err, "SOCKS has no address type %d", head.type);
        return refuse(fd, SOCKS_UNKNOWN_ADDRESS_TYPE);
    }
    return (read_host(fd, head.type, host, err) && take(fd, port, sizeof(port), err) &&
            endpoint_make(host, port[0] << 8 | port[1], out, err)) ||
           refuse(fd, SOCKS_FAILED);
}

bool socks_answer(int fd, enum socks_reply reply)
{
    /* The host's own address and port are none of the job's business, and stay zero. */
    uint8_t answer[10] = {SOCKS_VERSION, reply, 0, TYPE_IPV4};
    return write_all(fd, answer, sizeof(answer));
}
