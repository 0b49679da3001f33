/* A stand-in for kubectl with no cluster behind it, for kubernetes_in_flight.py. Every pod runs at once. `attach`
 * speaks the guest's side of the channel, and its job ends when the file $SIMULATED_GATE can be locked. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "runtimes/channel/cipher.h"

static void say(struct channel *channel, enum frame_type type, const char *payload, size_t size)
{
    channel_send(channel, type, 0, payload, size);
    while (channel->outgoing.size && channel_write(channel))
        continue;
}

#define SAY(channel, type, literal) say((channel), (type), (literal), sizeof(literal) - 1)

static void run_job(struct channel *channel)
{
    static const char empty_tar[1024];
    SAY(channel, FRAME_STARTED, "");
    SAY(channel, FRAME_STDOUT, "1\n");
    const char *gate = getenv("SIMULATED_GATE");
    OWNED_FD int fd = gate ? open(gate, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0)
        flock(fd, LOCK_SH);
    SAY(channel, FRAME_EXITED, "code=0\0cpu_ms=0\0");
    say(channel, FRAME_ARTIFACTS, empty_tar, sizeof(empty_tar));
    SAY(channel, FRAME_ARTIFACTS, "");
}

static void obey(struct channel *channel, const struct frame *frame)
{
    OWNED(buffer) struct buffer fields = {0};
    if (frame->type == FRAME_POD) {
        buffer_append(&fields, frame->payload, frame->size);
        channel->sending_cipher = cipher_new(fields_text(&fields, "key"));
        SAY(channel, FRAME_POD, "disk=simulated\0network=simulated\0noexec=simulated\0pids=simulated\0");
    } else if (frame->type == FRAME_BOOT || frame->type == FRAME_PING) {
        fields_add(&fields, "version", "%d", CHANNEL_VERSION);
        say(channel, FRAME_READY, fields.data, fields.size);
    } else if (frame->type == FRAME_PACK && !frame->size) {
        run_job(channel);
    }
}

static int attach(void)
{
    OWNED(channel) struct channel channel = {.in_fd = STDIN_FILENO, .out_fd = STDOUT_FILENO};
    for (; !channel.closed; channel_read(&channel))
        for (struct frame frame; channel_next(&channel, &frame) == FRAME_FOUND;)
            obey(&channel, &frame);
    free(channel.sending_cipher);
    return 0;
}

static int create(const char *path)
{
    struct error err;
    OWNED(buffer) struct buffer pod = {0};
    if (!file_read(path, 1 << 20, &pod, &err))
        return 1;
    printf("{\"status\":{\"containerStatuses\":[{\"name\":\"job\",\"state\":{\"running\":{}}}]},%s\n", pod.data + 1);
    return 0;
}

static int remove_pod(const char *url)
{
    const char *name = basename(url);
    printf("{\"metadata\":{\"name\":\"%.*s\",\"deletionGracePeriodSeconds\":0}}\n", (int)strcspn(name, "?"), name);
    return 0;
}

int main(int argc, char **argv)
{
    const char *last = argv[argc - 1];
    for (int i = 1; i < argc; i++) {
        if (same_text(argv[i], "attach"))
            return attach();
        if (same_text(argv[i], "create"))
            return create(last);
        if (same_text(argv[i], "delete"))
            return remove_pod(last);
    }
    return 0; /* the list of orphans is empty */
}
