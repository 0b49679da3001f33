#include "jobs/base/thread.h"

#include <errno.h>

#include "jobs/base/clock.h"

bool thread_start(pthread_t *out, void *(*work)(void *), void *argument, struct error *err)
{
    pthread_attr_t attributes;
    pthread_t detached;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1024 * 1024);
    pthread_attr_setdetachstate(&attributes, out ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(out ? out : &detached, &attributes, work, argument);
    pthread_attr_destroy(&attributes);
    errno = failure;
    return !failure || error_errno(err, "cannot start a thread");
}

void thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms)
{
    struct timespec until = {deadline_ms / SECOND_MS, deadline_ms % SECOND_MS * 1000000};
    if (deadline_ms == NEVER_MS)
        pthread_cond_wait(condition, mutex);
    else
        pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
}
