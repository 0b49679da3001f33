#include "batch/doctor/listener.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

enum { ARRIVALS_MAX = 128 };

int listener_open(int type, int *port, struct error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    OWNED_FD int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
        (type == SOCK_STREAM && listen(fd, ARRIVALS_MAX) < 0) ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0) {
        error_errno(err, "doctor needs the loopback interface to be up, and cannot listen on it");
        return -1;
    }
    *port = ntohs(address.sin_port);
    return TAKE_FD(fd);
}

bool listener_received(int fd, int type, const char *token)
{
    for (int i = 0; i < ARRIVALS_MAX; i++) {
        OWNED_FD int peer = type == SOCK_STREAM ? accept4(fd, NULL, NULL, SOCK_CLOEXEC) : -1;
        char data[512];
        ssize_t size = recv(peer < 0 ? fd : peer, data, sizeof(data), MSG_DONTWAIT);
        if (size > 0 && memmem(data, (size_t)size, token, strlen(token)))
            return true;
    }
    return false;
}
