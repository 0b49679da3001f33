/* The channel between the host and the guest: frames over one byte stream in each direction. Needs only libc,
 * so the guest and the gateway use it too.
 *
 * A frame is a type byte, a 24-bit stream number and a 32-bit size, both big-endian, and then the payload. */
#pragma once

#include "jobs/base/buffer.h"
#include "jobs/base/error.h"

/* The guest says this in READY. Raise it when either side could misread the other. */
enum { CHANNEL_VERSION = 2 };

/* For each path that BOOT names as `identify`, READY has an `identity`: its device, its inode and the path. */
#define IDENTITY_FORMAT "%ju %ju %s"

/* What tells that a file is unchanged: its mode as git has it, its size and its SHA-256. */
#define FILE_STAMP_FORMAT "%o %" PRId64 " %s"
/* In its place: the file is as a LIST_FILES with the field `before_job` found it. That request has no answer. */
#define UNLESS_AS_BEFORE "before"

enum { FRAME_HEADER_BYTES = 8, FRAME_PAYLOAD_MAX = 128 * 1024 };

/* With this argument the guest has no channel. It prints its kernel's release, or that word under gVisor, and ends. */
#define GUEST_KERNEL_ARGUMENT "kernel"
#define GUEST_KERNEL_GVISOR "gVisor"

/* "Fields" are NAME=value strings, each ended by a NUL. */
enum frame_type {
    /* Host to guest. */
    FRAME_FILTER = 1,    /* the seccomp program */
    FRAME_FIELDS,        /* more fields for the next BOOT or JOB */
    FRAME_BOOT,          /* the fields so far describe the sandbox */
    FRAME_JOB,           /* the fields so far describe a job; its pack follows */
    FRAME_PACK,          /* a piece of the pack; an empty one ends it */
    FRAME_STOP,          /* kill the job and report as usual; with any payload, only after its grace */
    FRAME_RESET,         /* empty the writable folders for another job */
    FRAME_PING,          /* answer with READY again, as after a restore */
    FRAME_TERMINAL_KEYS, /* what was typed, for a command on a terminal. What it shows comes as STDOUT. */
    FRAME_TERMINAL_SIZE, /* fields: its new size */
    FRAME_LIST_FILES,    /* the fields so far name a folder: answer with the names of its files, as FILE_DATA */
    FRAME_SEND_FILES,    /* the fields so far name files: answer with a FILE for each that lacks its stamp */

    /* Guest to host. */
    FRAME_READY = 32, /* fields: it waits for a job */
    FRAME_STARTED,    /* fields: the command is starting, or its pack could not be unpacked */
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_EXITED,    /* fields: how the command ended */
    FRAME_ARTIFACTS, /* a piece of the tar of out/; an empty one ends it, and the job */
    FRAME_LEFT_OUT,  /* fields: something in out/ that is not in that tar, and why */
    FRAME_FAULT,     /* text: why the guest cannot go on */
    FRAME_FILE,      /* fields: which of the files that were asked for follows, as FILE_DATA */
    FRAME_FILE_DATA,
    FRAME_FILES_END, /* ends the answer to LIST_FILES or SEND_FILES */

    /* Connections through the gateway. The host passes these between the guest and the gateway unread. */
    FRAME_STREAM_OPEN = 64,
    FRAME_STREAM_DATA,
    FRAME_STREAM_CREDIT,
    FRAME_STREAM_END,
    FRAME_STREAM_ABORT,

    /* Between the host and the gateway. */
    FRAME_GATEWAY_EVENT = 96,

    /* In a pod, before all else. Fields: what the host wants held, and in answer what holds. See guest/pod.h. */
    FRAME_POD = 128,
};

static inline bool frame_is_stream(enum frame_type type)
{
    return type >= FRAME_STREAM_OPEN && type <= FRAME_STREAM_ABORT;
}

struct frame {
    enum frame_type type;
    uint32_t stream;
    const char *payload; /* valid until the channel next reads */
    size_t size;
};

/* Turns the next bytes of a stream into others, in place. See cipher.h. */
struct cipher {
    void (*apply)(struct cipher *cipher, char *data, size_t size);
};

/* One end. The descriptors are non-blocking and stay the owner's, who polls them or waits in channel_await. */
struct channel {
    int in_fd;
    int out_fd;
    struct buffer incoming;
    size_t taken; /* of incoming */
    struct buffer outgoing;
    bool closed; /* the other end will send nothing more */
    /* Optional, and borrowed. */
    struct cipher *reading_cipher;
    struct cipher *sending_cipher;
};

/* Queues one frame; a larger payload than a frame holds becomes several of that type. */
void channel_send(struct channel *channel, enum frame_type type, uint32_t stream, const void *payload, size_t size);
/* Writes what the descriptor takes. False, and the queue is dropped, when the other end has gone. */
bool channel_write(struct channel *channel);
/* Reads what has arrived, and sets `closed` at the end. Call it only once channel_next has nothing more. */
void channel_read(struct channel *channel);

enum frame_status { FRAME_MISSING, FRAME_FOUND, FRAME_BROKEN };

/* Takes the next whole frame that was read. */
enum frame_status channel_next(struct channel *channel, struct frame *frame);
/* Sends what is queued while it waits for the next frame. `stop_fd` may be -1, and the steady deadline NEVER_MS; when
 * either ends the wait, that is an ERROR_TRANSIENT. A message calls the other end "it". */
MUST_CHECK bool channel_await(struct channel *channel, int stop_fd, int64_t deadline_ms, struct frame *frame,
                              struct error *err);
/* Waits until all that is queued is written. False when the other end has gone. */
bool channel_flush(struct channel *channel);
void channel_cleanup(struct channel *channel);

void fields_add(struct buffer *fields, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
/* The first value of that name, or NULL. Any bytes are safe to search. */
const char *fields_text(const struct buffer *fields, const char *name);
/* `fallback` unless the value is a whole number from 0 up. */
int64_t fields_number(const struct buffer *fields, const char *name, int64_t fallback);
/* Adds every value of that name. */
void fields_list(const struct buffer *fields, const char *name, struct strings *out);
