/* Threads with small stacks, and locks that end with their scope. */
#pragma once

#include <pthread.h>

#include "jobs/base/error.h"

/* Holds the mutex until the end of the scope. */
#define LOCKED(mutex) OWNED(held) __attribute__((unused)) pthread_mutex_t *held_ = thread_lock(mutex)

static inline pthread_mutex_t *thread_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

DEFINE_OWNED(held, pthread_mutex_t, pthread_mutex_unlock)

/* With a NULL `out` the thread is detached. */
MUST_CHECK bool thread_start(pthread_t *out, void *(*work)(void *), void *argument, struct error *err);
/* Waits for a condition until a steady deadline, which may be NEVER_MS. */
void thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms);
