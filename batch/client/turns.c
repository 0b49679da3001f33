#include "batch/client/turns.h"

#include "jobs/base/clock.h"

struct turns *turn_take(struct turns *turns)
{
    LOCKED(&turns->lock);
    while (!turns->free)
        thread_wait(&turns->changed, &turns->lock, NEVER_MS);
    turns->free--;
    return turns;
}

void turn_end(struct turns *turns)
{
    LOCKED(&turns->lock);
    turns->free++;
    pthread_cond_signal(&turns->changed);
}
