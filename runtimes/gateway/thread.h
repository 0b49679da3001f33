/* A thread for one connection. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that nobody joins, with a stack small enough for hundreds of them. */
static inline bool thread_detach(void *(*run)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 * 1024);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}
