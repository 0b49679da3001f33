#include "runtimes/sandbox/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/thread.h"
#include "jobs/base/units.h"
#include "jobs/manifest/mounts.h"
#include "runtimes/images/layered.h"
#include "runtimes/sandbox/profile.h"
#include "runtimes/sandbox/snapshot.h"

/* After a job takes a waiting sandbox, nothing is started or destroyed for this long. Both take a whole CPU, and would
 * slow down a job that is over in a few milliseconds. */
#define QUIET_MS 50
/* How long a shared sandbox waits for the next job of its submission. A token's, whose group is negative, waits as
 * long as a warm one. */
#define GROUP_IDLE_MS (5 * SECOND_MS)
/* For this long such a sandbox is only between two jobs, and does not count toward the memory budget. */
#define BETWEEN_JOBS_MS (SECOND_MS / 2)
#define RETRY_AFTER_MS (30 * SECOND_MS)
/* A waiting sandbox is replaced at this age, so that its preloaded modules are never older. It must be less than the
 * hour that profile_generalise allows for waiting. */
#define AGE_MAX_MS (50 * MINUTE_MS)
/* The memory that a waiting sandbox is taken to use where its runtime cannot measure it, and the least that any uses.
 */
#define ASSUMED_MEMORY_BYTES (96 * MIB)
#define SMALLEST_MEMORY_BYTES (16 * MIB)
enum { SUBPOOLS_MAX = 64 };

/* The waiting sandboxes of one profile. */
struct subpool {
    struct digest key;
    struct profile *profile;
    struct sandbox *ready; /* oldest first */
    int64_t ready_count;
    int64_t starting;
    int64_t memory_bytes; /* what one of them uses */
    bool measured;        /* one has started, so memory_bytes is measured if it can be */
    bool said_no_room;
    int64_t used_ms;
    int64_t fill_after_ms;
    struct subpool *next;
};

struct pool {
    const struct worker_context *worker;
    struct pool_settings settings;
    int64_t tasks_max;
    int closing_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t manager;
    struct subpool *subpools; /* most recently used first */
    struct sandbox *spent;    /* to be destroyed */
    int64_t spent_count;
    int64_t filling, destroying;
    int64_t quiet_until_ms;
    bool closing;
};

struct task {
    struct pool *pool;
    struct subpool *subpool; /* to fill */
    struct sandbox *box;     /* to destroy */
};

static void say(const struct pool *pool, const char *what, const char *detail)
{
    OWNED_MEMORY char *line = xasprintf("%s: %s", what, detail);
    if (pool->worker->progress.say)
        pool->worker->progress.say(pool->worker->progress.context, line);
}

static struct sandbox *pop(struct sandbox **list, int64_t *count)
{
    struct sandbox *box = *list;
    if (box) {
        *list = TAKE(box->next);
        --*count;
    }
    return box;
}

static void push(struct sandbox **list, int64_t *count, struct sandbox *box)
{
    while (*list)
        list = &(*list)->next;
    *list = box;
    ++*count;
}

static void discard_oldest(struct pool *pool, struct subpool *subpool)
{
    push(&pool->spent, &pool->spent_count, pop(&subpool->ready, &subpool->ready_count));
}

/* From a snapshot if that is wanted and works, and else cold. */
static struct sandbox *start_best(const struct sandbox_order *order, const struct event_sink *events,
                                  struct outcome *failure)
{
    if (snapshot_wanted(order->profile) && !order->profile->group) {
        struct profile waiting = *order->profile;
        waiting.waits = true;
        struct error why;
        struct sandbox *box =
            snapshot_start(&(struct sandbox_order){order->worker, &waiting, NULL, order->stop_fd}, &why);
        if (box)
            return box;
        OWNED(json) json_t *valid = json_lossy_text(why.message);
        if (events)
            events->record(events->context, "snapshot_unused", json_string_value(valid));
    }
    return sandbox_start(order, failure);
}

/* Lets an operator, a test or a benchmark see from outside how full the pool is. */
static void mark_waiting(const struct sandbox *box)
{
    OWNED_MEMORY char *path = path_join(box->folder, "waiting");
    file_write(path, "", 0, 0600, IGNORED_ERROR);
}

static void *fill(void *argument)
{
    OWNED_MEMORY struct task *task = argument;
    struct pool *pool = task->pool;
    struct subpool *subpool = task->subpool;
    OWNED(outcome) struct outcome failure = outcome_blank();
    struct sandbox *box =
        start_best(&(struct sandbox_order){pool->worker, subpool->profile, NULL, pool->closing_fd}, NULL, &failure);
    int64_t memory_bytes = box ? sandbox_observe(box, false).peak_memory_bytes : UNMEASURED;

    LOCKED(&pool->lock);
    if (box) {
        box->mode = START_WARM;
        subpool->measured = true;
        mark_waiting(box);
        push(&subpool->ready, &subpool->ready_count, box);
    } else if (!pool->closing) {
        say(pool, "cannot keep a sandbox warm", failure.reason);
        subpool->fill_after_ms = clock_steady_ms() + RETRY_AFTER_MS;
    }
    subpool->memory_bytes = memory_bytes > 0 ? memory_bytes : subpool->memory_bytes;
    subpool->starting--;
    pool->filling--;
    pthread_cond_broadcast(&pool->changed);
    return NULL;
}

static void *destroy(void *argument)
{
    OWNED_MEMORY struct task *task = argument;
    struct pool *pool = task->pool;
    struct error err;
    if (!sandbox_destroy(task->box, &err))
        say(pool, "a used sandbox is left for a later sweep", err.message);
    LOCKED(&pool->lock);
    pool->destroying--;
    pthread_cond_broadcast(&pool->changed);
    return NULL;
}

static bool begin_task(void *(*work)(void *), struct task task)
{
    OWNED_MEMORY struct task *copy = xcalloc(1, sizeof(*copy));
    *copy = task;
    return thread_start(NULL, work, copy, IGNORED_ERROR) && TAKE(copy);
}

/* Discards sandboxes that are too old, and subpools that no job has used lately. Returns when that is next due. */
static int64_t retire(struct pool *pool, int64_t now_ms)
{
    int64_t next_ms = NEVER_MS, rank = 0;
    for (struct subpool **link = &pool->subpools, *subpool; (subpool = *link);) {
        int64_t expiry_ms =
            subpool->used_ms + (subpool->profile->group_is_brief ? GROUP_IDLE_MS : pool->settings.idle_ms);
        bool unused = pool->closing || now_ms >= expiry_ms || ++rank > SUBPOOLS_MAX;
        while (subpool->ready && (unused || now_ms >= subpool->ready->started_ms + AGE_MAX_MS))
            discard_oldest(pool, subpool);
        if (unused && !subpool->starting) {
            *link = subpool->next;
            profile_free(subpool->profile);
            free(subpool);
            continue;
        }
        if (unused)
            subpool->fill_after_ms = NEVER_MS;
        else
            next_ms =
                min64(next_ms, subpool->ready ? min64(expiry_ms, subpool->ready->started_ms + AGE_MAX_MS) : expiry_ms);
        link = &subpool->next;
    }
    return next_ms;
}

static void say_no_room(const struct pool *pool, struct subpool *subpool)
{
    if (!subpool->said_no_room)
        say(pool, "cannot keep a sandbox warm", "there is no room for it; raise --warm-memory");
    subpool->said_no_room = true;
}

/* How many sandboxes of a subpool fit in the memory that is left. The first is started alone, to measure it. */
static int64_t share_of(const struct pool *pool, struct subpool *subpool, int64_t room_bytes)
{
    int64_t share = subpool->measured ? room_bytes / subpool->memory_bytes : room_bytes >= SMALLEST_MEMORY_BYTES;
    if (share <= 0)
        say_no_room(pool, subpool);
    return min64(pool->settings.warm, max64(share, 0));
}

/* Discards the idle shared sandboxes that do not fit. Returns the memory that the others use. */
static int64_t keep_shared_within(struct pool *pool, struct subpool *subpool, int64_t room_bytes)
{
    for (;;) {
        int64_t used_bytes = 0;
        for (const struct sandbox *box = subpool->ready; box; box = box->next)
            used_bytes += box->idle_bytes > 0 ? box->idle_bytes : ASSUMED_MEMORY_BYTES;
        if (used_bytes <= room_bytes || !subpool->ready)
            return used_bytes;
        say_no_room(pool, subpool);
        discard_oldest(pool, subpool);
    }
}

/* Shares the memory budget among the subpools, the most recently used first, and starts the sandboxes that they lack.
 * Returns when it must be called again. */
static int64_t refill(struct pool *pool, int64_t now_ms)
{
    int64_t next_ms = NEVER_MS, room_bytes = pool->settings.budget_bytes;
    for (struct subpool *subpool = pool->subpools; subpool; subpool = subpool->next) {
        if (subpool->profile->group) {
            const int64_t counted_from_ms = subpool->used_ms + (subpool->profile->group_is_brief ? BETWEEN_JOBS_MS : 0);
            if (now_ms >= counted_from_ms)
                room_bytes -= keep_shared_within(pool, subpool, room_bytes);
            else
                next_ms = min64(next_ms, counted_from_ms);
            continue;
        }
        int64_t share = share_of(pool, subpool, room_bytes);
        room_bytes -= share * subpool->memory_bytes;
        while (subpool->ready_count > share)
            discard_oldest(pool, subpool);
        if (now_ms < subpool->fill_after_ms) {
            next_ms = min64(next_ms, subpool->fill_after_ms);
            continue;
        }
        while (subpool->ready_count + subpool->starting < share && pool->filling < pool->tasks_max &&
               begin_task(fill, (struct task){pool, subpool, NULL})) {
            subpool->starting++;
            pool->filling++;
        }
    }
    return next_ms;
}

static void destroy_spent(struct pool *pool)
{
    /* Destroying a sandbox is mostly waiting for the kernel or the runtime, so many can be under way at once. */
    while (pool->spent && pool->destroying < 16 * pool->tasks_max) {
        struct sandbox *box = pop(&pool->spent, &pool->spent_count);
        if (!begin_task(destroy, (struct task){pool, NULL, box})) {
            push(&pool->spent, &pool->spent_count, box);
            return;
        }
        pool->destroying++;
    }
}

/* The pool's own thread. It decides what to start and destroy, and leaves the doing to a thread for each. */
static void *manage(void *argument)
{
    struct pool *pool = argument;
    LOCKED(&pool->lock);
    while (!pool->closing || pool->subpools || pool->spent || pool->destroying) {
        int64_t now_ms = clock_steady_ms(), next_ms = retire(pool, now_ms);
        bool quiet = now_ms < pool->quiet_until_ms && !pool->closing && pool->spent_count < pool->settings.warm;
        if (quiet) {
            next_ms = min64(next_ms, pool->quiet_until_ms);
        } else {
            next_ms = min64(next_ms, refill(pool, now_ms));
            destroy_spent(pool);
        }
        if (pool->spent)
            next_ms = min64(next_ms, now_ms + SECOND_MS);
        if (!pool->closing || pool->subpools || pool->spent || pool->destroying)
            thread_wait(&pool->changed, &pool->lock, next_ms);
    }
    return NULL;
}

struct pool *pool_new(const struct worker_context *worker, struct pool_settings settings, struct error *err)
{
    OWNED_MEMORY struct pool *pool = xcalloc(1, sizeof(*pool));
    OWNED_FD int closing_fd = eventfd(0, EFD_CLOEXEC);
    *pool = (struct pool){
        .worker = worker,
        .settings = settings,
        .tasks_max = max64(sysconf(_SC_NPROCESSORS_ONLN) / 2, 2),
        .closing_fd = closing_fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (closing_fd < 0)
        error_errno(err, "cannot make the pool");
    if (closing_fd < 0 || !thread_start(&pool->manager, manage, pool, err))
        return NULL;
    closing_fd = -1;
    return TAKE(pool);
}

void pool_free(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    eventfd_write(pool->closing_fd, 1);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    pthread_join(pool->manager, NULL);
    fd_cleanup(&pool->closing_fd);
    free(pool);
}

/* Finds or makes a profile's subpool, and marks it as just used. NULL only if the profile cannot be copied. */
static struct subpool *use_subpool(struct pool *pool, const struct profile *profile)
{
    struct digest key = profile_key(profile);
    struct subpool **link = &pool->subpools;
    while (*link && !same_text((*link)->key.hex, key.hex))
        link = &(*link)->next;
    struct subpool *subpool = *link;
    if (subpool) {
        *link = subpool->next;
    } else {
        struct profile *copy = profile_copy(profile, IGNORED_ERROR);
        if (!copy)
            return NULL;
        copy->waits |= !copy->group;
        subpool = xcalloc(1, sizeof(*subpool));
        *subpool = (struct subpool){.key = key, .profile = copy, .memory_bytes = ASSUMED_MEMORY_BYTES};
    }
    subpool->next = pool->subpools;
    pool->subpools = subpool;
    subpool->used_ms = clock_steady_ms();
    if (subpool->fill_after_ms == NEVER_MS)
        subpool->fill_after_ms = 0;
    pthread_cond_broadcast(&pool->changed);
    return subpool;
}

static struct sandbox *take_waiting(struct pool *pool, const struct profile *profile)
{
    LOCKED(&pool->lock);
    struct subpool *subpool = use_subpool(pool, profile);
    struct sandbox *box = subpool ? pop(&subpool->ready, &subpool->ready_count) : NULL;
    if (box && subpool->ready)
        pool->quiet_until_ms = clock_steady_ms() + QUIET_MS;
    return box;
}

void pool_discard(struct pool *pool, struct sandbox *box)
{
    LOCKED(&pool->lock);
    push(&pool->spent, &pool->spent_count, box);
    pthread_cond_broadcast(&pool->changed);
}

/* What an image keeps in /home and /root is for root, and for a job that works there. */
static bool adopt_image_settings(struct profile *profile, struct error *err)
{
    const struct image *image = profile->opened_image;
    if (profile->root && image->lost_owners)
        return error_invalid(
            err,
            "the image \"%s\" was imported by an earlier version, without its owners, /home and /root; "
            "import or pull it again to use it with `user: root`",
            image->name);
    if (!profile->workdir && !profile->builds_setup)
        profile->workdir = image->workdir;
    if (!profile->workdir && !profile->root && image->covers_binds) /* which takes the guest's overlays */
        profile->workdir = (char *)"/workspace";
    for (size_t i = 0; i < image->homes.count && !profile->root; i++)
        if (!path_is_within(profile->workdir, image->homes.items[i]) &&
            !profile_add_mount(profile, (struct mount){image->homes.items[i], .empty = true}, err))
            return false;
    return true;
}

/* The image is opened once, here, and stays with every copy of the profile. So all sandboxes and snapshots under one
 * key have the same files, even if the image's name is given to another meanwhile. */
static bool open_image(const struct pool *pool, struct profile *profile, int stop_fd, struct error *err)
{
    struct progress progress = pool->worker->progress;
    progress.stop_fd = stop_fd < 0 ? NULL : &stop_fd;
    if (profile->backend->refresh_image &&
        !profile->backend->refresh_image(pool->worker->config, profile, &progress, err))
        return false;
    const struct config *config = pool->worker->config;
    if (profile->layers)
        profile->opened_image =
            image_open_layered(config, profile->image, profile->policy, profile->layers, &progress, err);
    else if (profile->root)
        profile->opened_image = image_open_for_root(config, profile->image, profile->policy, &progress, err);
    else
        profile->opened_image = image_open(config, profile->image, profile->policy, &progress, err);
    const struct image *image = profile->opened_image;
    if (image && image->copied_for_a_job &&
        !image_check_daemons_own(profile->image, profile->policy, profile->image_pinned, err))
        return false;
    for (size_t i = 0; image && i < image->binds.count; i++) {
        const char *path = image->binds.items[i];
        if (!profile_add_mount(profile, (struct mount){.target = path, .source = path, .executable = true}, err))
            return false;
    }
    for (size_t i = 0; image && i < image->hidden.count; i++)
        if (!profile_add_mount(profile, (struct mount){image->hidden.items[i], .source = image->stand_ins.items[i]},
                               err))
            return false;
    return image && adopt_image_settings(profile, err);
}

static bool check_inputs(const struct pool *pool, struct profile *profile, struct error *err)
{
    for (struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++)
        if (mount->is_input &&
            !mount_check_source(pool->worker->config->home, profile->policy, mount->source, &mount->checked, err))
            return error_wrap(err, "cannot mount %s", mount->target);
    return true;
}

struct sandbox *pool_take(struct pool *pool, const struct profile *profile, bool cold_only, int stop_fd,
                          struct event_sink events, struct outcome *failure)
{
    struct error err;
    struct profile general = *profile;
    if (!check_inputs(pool, &general, &err)) {
        outcome_set(failure, STATUS_ERROR, REASON_INVALID_INPUT, "%s", err.message);
        return NULL;
    }
    bool opened = !profile->backend->local_images || open_image(pool, &general, stop_fd, &err);
    OWNED(image) __attribute__((unused)) struct image *image = general.opened_image;
    if (!opened) {
        outcome_set(failure, STATUS_ERROR, REASON_IMAGE_UNAVAILABLE, "%s", err.message);
        failure->transient = err.kind == ERROR_TRANSIENT;
        return NULL;
    }
    struct sandbox_order order = {pool->worker, &general, NULL, stop_fd};
    if (profile_has_overlay(&general)) { /* what a job changed there cannot be undone for the next */
        general.group = 0;
        general.group_is_brief = false;
    }
    bool pooled = pool->settings.warm || general.group;
    if (cold_only)
        return sandbox_start(&order, failure);
    if (pooled || snapshot_wanted(profile))
        profile_generalise(&general);
    for (struct sandbox *box; pooled && (box = take_waiting(pool, &general));) {
        if (general.group_is_brief || sandbox_answers(box)) /* the former has just answered a reset */
            return box;
        pool_discard(pool, box);
    }
    return start_best(&order, &events, failure);
}

void pool_return(struct pool *pool, struct sandbox *box)
{
    if (!box->profile->group || !sandbox_reset(box)) {
        pool_discard(pool, box);
        return;
    }
    box->mode = START_REUSED;
    LOCKED(&pool->lock);
    struct subpool *subpool = use_subpool(pool, box->profile);
    if (subpool)
        push(&subpool->ready, &subpool->ready_count, box);
    else
        push(&pool->spent, &pool->spent_count, box);
}
