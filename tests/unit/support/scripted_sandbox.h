/* Runs an attempt against a sandbox that is only a recording of what it sends. Used by unit tests and fuzzers. */
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include "jobs/base/units.h"
#include "runtimes/attempt/attempt.h"

static inline void observe_nothing(struct sandbox *box, bool suspect, struct evidence *evidence)
{
    (void)box, (void)suspect, (void)evidence;
}

/* The recording must fit in a socket's buffer. The job may keep 1K of each stream, and 8K of artifacts. */
static inline struct outcome play_recording(const void *data, size_t size, const char *tmp_folder)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0 || !write_all(pair[1], data, size))
        __builtin_trap();
    shutdown(pair[1], SHUT_WR);
    OWNED_FD int ours = pair[0];
    OWNED_FD int theirs = pair[1];

    OWNED(json) json_t *settings = json_pack("{s{ss}}", "guardrails", "secrets", "redact");
    const struct backend backend = {.name = "recording", .observe = observe_nothing};
    const struct config config = {.tmp_folder = (char *)tmp_folder};
    const struct worker_context worker = {.config = &config};
    const struct policy policy = {.json = settings, .name = "strict"};
    const struct spec spec = {
        .image = (char *)"host",
        .limits = {.timeout_ms = 60000, .stdout_bytes = KIB, .stderr_bytes = KIB, .artifacts_bytes = 8 * KIB}};
    const struct pack pack = {0};
    struct profile profile = {.backend = &backend};
    struct sandbox box = {.worker = &worker, .profile = &profile, .channel = {.in_fd = ours, .out_fd = ours}};
    struct outcome outcome = outcome_blank();
    attempt_run(&(struct attempt){.spec = &spec, .policy = &policy, .pack = &pack, .stop_fd = -1}, &box, &outcome);
    channel_cleanup(&box.channel);
    return outcome;
}
