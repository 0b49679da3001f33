/* Lets only a few threads do something costly at once. The others wait. */
#pragma once

#include "jobs/base/thread.h"

struct turns {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t free;
};

/* clang-format off */
#define TURNS(at_once) {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, (at_once)}
/* clang-format on */

/* Holds a turn until the end of the scope. */
#define TAKING_TURNS(which) OWNED(turn) __attribute__((unused)) struct turns *turn_ = turn_take(which)

struct turns *turn_take(struct turns *turns);
void turn_end(struct turns *turns);
DEFINE_OWNED(turn, struct turns, turn_end)
