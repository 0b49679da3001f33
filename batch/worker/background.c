#include "batch/worker/background.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "jobs/base/thread.h"

struct background {
    background_fn *work;
    void *context;
    void (*release)(void *context);
    int done_fd;
    pthread_t thread;
    atomic_bool over; /* set when the work ends and when it is abandoned: whichever comes second cleans up */
    bool succeeded;
    struct error failure;
};

static void *run(void *argument)
{
    struct background *background = argument;
    background->succeeded = background->work(background->context, &background->failure);
    if (atomic_exchange(&background->over, true)) {
        pthread_detach(pthread_self());
        background->release(background->context);
        free(background);
    } else if (background->done_fd >= 0) {
        eventfd_write(background->done_fd, 1);
    }
    return NULL;
}

struct background *background_start(background_fn *work, void *context, int done_fd, struct error *err)
{
    OWNED_MEMORY struct background *background = xcalloc(1, sizeof(*background));
    *background = (struct background){.work = work, .context = context, .done_fd = done_fd};
    return thread_start(&background->thread, run, background, err) ? TAKE(background) : NULL;
}

bool background_done(const struct background *background)
{
    return background->over;
}

bool background_join(struct background *background, struct error *err)
{
    pthread_join(background->thread, NULL);
    bool succeeded = background->succeeded;
    if (!succeeded)
        *err = background->failure;
    free(background);
    return succeeded;
}

void background_wait(struct background *background)
{
    if (background)
        (void)!background_join(background, IGNORED_ERROR);
}

void background_abandon(struct background *background, void (*release)(void *context))
{
    background->release = release;
    if (!atomic_exchange(&background->over, true))
        return;
    release(background->context);
    background_wait(background);
}
