/* Does random things to a real store and to a model of the queue, and compares the two after each step.
 *
 * The model is an array of jobs. It keeps no counters and passes no news from job to job: after each step it applies
 * the manual's rules to every job, until nothing changes. A failure prints its seed and its steps.
 * `queue_model_test FIRST COUNT` tries other seeds. */
#include "tests/unit/support/queue.h"

#include <stdlib.h>

#include "store/connection/db.h"
#include "store/queue/next_attempt.h"
#include "store/upkeep/upkeep.h"
#include "tests/unit/support/desk.h"

enum { STEPS = 120, JOBS_MAX = 2000, NEEDS_MAX = 12, CLAIMS_MAX = 4, WORKERS = 2, STATES = 2, RECIPES = 2 };

enum when { WHEN_UNSTATED, WHEN_SUCCEEDED, WHEN_FINISHED, WHEN_FAILED };

struct model_job {
    /* As submitted. A state or a recipe of 0 is none. */
    int run, parent, priority, retries, state, recipe;
    int needs[NEEDS_MAX], need_count, setup;
    enum when when;
    bool builds_setup, needs_approval, pinned;

    enum status status; /* STATUS_QUEUED until it is final */
    bool stored, ungathered, approved, cancelling, backs_off, not_needed;
    int owner, attempts, retried, free_attempts;
    int version; /* of the state that it saw, or -1 */
};

struct world {
    struct queue *queue;
    uint64_t seed;
    struct buffer steps;
    struct model_job jobs[JOBS_MAX];
    int last_id, last_run, last_worker;
    int versions[STATES + 1];
    int workers[WORKERS];
    struct claim *claims[CLAIMS_MAX]; /* those of dead workers too, which may still try to finish */
};

static struct error err;
static long first_seed = 1, seed_count = 30;

#define EACH_JOB(world, job)                                                                  \
    for (__auto_type job = (world)->jobs + 1; job <= (world)->jobs + (world)->last_id; job++) \
        if (job->stored)
#define EXPECT(world, condition)                     \
    do {                                             \
        if (!(condition))                            \
            give_up(world, #condition, err.message); \
    } while (0)

static void give_up(const struct world *world, const char *expected, const char *got)
{
    fprintf(stderr, "%s", buffer_text(&world->steps));
    fail_msg("expected %s\n     got %s", expected, got);
}

static int below(struct world *world, int bound)
{
    return (int)seeded_below(&world->seed, (uint32_t)bound);
}

static bool one_in(struct world *world, int count)
{
    return below(world, count) == 0;
}

static int id_of(const struct world *world, const struct model_job *job)
{
    return (int)(job - world->jobs);
}

static bool ended(const struct model_job *job)
{
    return job->status != STATUS_QUEUED;
}

static bool ended_badly(const struct model_job *job)
{
    return ended(job) && job->status != STATUS_SUCCEEDED;
}

static bool job_needs(const struct model_job *job, int id)
{
    for (int i = 0; i < job->need_count; i++)
        if (job->needs[i] == id)
            return true;
    return job->setup == id;
}

/* The model. */

static const char *queue_state_of(const struct world *world, const struct model_job *job)
{
    if (ended(job))
        return "ended";
    if (job->owner)
        return job->ungathered ? "gathering" : "running";
    if (job->backs_off)
        return "backoff";
    if (job->needs_approval && !job->approved && !job->ungathered)
        return "held";
    EACH_JOB (world, other)
        if (!ended(other) && job_needs(job, id_of(world, other)))
            return "needs";
    return "ready";
}

static bool is_in(const struct world *world, const struct model_job *job, const char *state)
{
    return same_text(queue_state_of(world, job), state);
}

static void end(struct model_job *job, enum status status)
{
    job->status = status;
    job->owner = 0;
}

static bool skip_if_due(struct world *world, struct model_job *job)
{
    bool waits = false, failure = false, not_needed = false;
    for (int i = 0; i < job->need_count; i++) {
        const struct model_job *needed = &world->jobs[job->needs[i]];
        waits |= !ended(needed);
        failure |= ended_badly(needed) && !needed->not_needed;
        not_needed |= needed->not_needed;
    }
    const bool setup_failed = job->setup && ended_badly(&world->jobs[job->setup]);
    waits |= job->setup && !ended(&world->jobs[job->setup]);
    if (job->when == WHEN_FINISHED || job->when == WHEN_FAILED) {
        failure |= job->when == WHEN_FINISHED; /* either way it runs */
        if (waits || (failure && !setup_failed))
            return false;
        job->not_needed = !setup_failed;
    } else {
        if (!setup_failed && !failure && !not_needed)
            return false;
        /* If one step ends several of its needs, any of them may be given as the reason. */
        OWNED_MEMORY char *sql = xasprintf("SELECT reason_code FROM job WHERE id = %d", id_of(world, job));
        job->not_needed = same_text(queue_sql(world->queue, sql), "not_needed");
        EXPECT(world, job->not_needed || setup_failed || failure);
    }
    end(job, STATUS_SKIPPED);
    return true;
}

static void skip_all_that_are_due(struct world *world)
{
    for (bool changed = true; changed;) {
        changed = false;
        EACH_JOB (world, job)
            changed |= !ended(job) && skip_if_due(world, job);
    }
}

static int add_job(struct world *world, struct model_job job)
{
    job.stored = true;
    world->jobs[++world->last_id] = job;
    return world->last_id;
}

/* The newest that is built, or else the newest that is on its way; or 0. */
static int find_setup(const struct world *world, int recipe)
{
    int built = 0, coming = 0;
    EACH_JOB (world, job) {
        if (job->builds_setup && job->recipe == recipe && job->status == STATUS_SUCCEEDED)
            built = id_of(world, job);
        if (job->builds_setup && job->recipe == recipe && !ended(job) && !job->cancelling)
            coming = id_of(world, job);
    }
    return built ? built : coming;
}

static bool state_is_in_use(const struct world *world, int state)
{
    EACH_JOB (world, job)
        if (job->state == state && !job->pinned && is_in(world, job, "running"))
            return true;
    return false;
}

static struct model_job *first_in_line(struct world *world)
{
    struct model_job *first = NULL;
    EACH_JOB (world, job) {
        if (!is_in(world, job, "ready") || (job->state && !job->pinned && state_is_in_use(world, job->state)))
            continue;
        if (!first || job->priority > first->priority)
            first = job;
    }
    return first;
}

/* STATUS_ERROR stands for a transient fault. */
static void end_claim(struct model_job *job, enum status status)
{
    const int free_max = status == STATUS_INTERRUPTED ? INTERRUPTED_ATTEMPTS_MAX
                         : status == STATUS_ERROR     ? TRANSIENT_ATTEMPTS_MAX
                                                      : 0;
    const bool is_free = job->free_attempts < free_max;
    const bool again =
        status != STATUS_SUCCEEDED && status != STATUS_CANCELLED && (is_free || job->retried < job->retries);
    job->owner = 0;
    if (job->cancelling && (again || status == STATUS_INTERRUPTED)) {
        end(job, STATUS_CANCELLED);
    } else if (!again) {
        end(job, status == STATUS_INTERRUPTED ? STATUS_ERROR : status);
    } else {
        job->free_attempts += is_free;
        job->retried += !is_free;
        job->backs_off = !is_free || status != STATUS_INTERRUPTED;
    }
}

static void cancel_job(struct model_job *job)
{
    job->cancelling = !ended(job);
    if (job->cancelling && !job->owner)
        end(job, STATUS_CANCELLED);
}

static bool has_unfinished_dependant(const struct world *world, int id)
{
    EACH_JOB (world, job)
        if (!ended(job) && job_needs(job, id))
            return true;
    return false;
}

/* The steps. Each acts on the store and on the model. */

static void run_sql(struct world *world, const char *sql)
{
    EXPECT(world, db_exec(world->queue->store->db, sql, &err));
}

/* One of the newest jobs, which gc may have removed; or 0. */
static int any_job(struct world *world)
{
    int id = world->last_id - below(world, 12);
    return id > 0 && world->jobs[id].stored ? id : 0;
}

static struct model_job invent_job(struct world *world, struct buffer *manifest)
{
    struct model_job job = {.run = world->last_run, .version = -1};
    job.priority = one_in(world, 4);
    job.retries = one_in(world, 4) ? 1 + below(world, 2) : 0;
    job.state = one_in(world, 3) ? 1 + below(world, STATES) : 0;
    job.recipe = one_in(world, 5) ? 1 + below(world, RECIPES) : 0;
    job.needs_approval = !job.recipe && one_in(world, 7);
    buffer_printf(manifest, "command: [true], priority: %d, retries: %d", job.priority, job.retries);
    if (job.state)
        buffer_printf(manifest, ", state: s%d", job.state);
    if (job.recipe)
        buffer_printf(manifest, ", setup: {run: make%d}", job.recipe);
    if (job.needs_approval)
        buffer_add(manifest, ", policy: reviewed");
    return job;
}

static void submit(struct world *world)
{
    static const char *const whens[] = {NULL, "succeeded", "finished", "failed"};
    struct {
        int ids[2], count;
        bool needs[4];
    } documents[4] = {0};
    const int count = 1 + below(world, COUNT_OF(documents)), earlier_id = any_job(world);
    const bool needs_later_ones = one_in(world, 3);
    OWNED(buffer) struct buffer manifest = {0};
    world->last_run++;
    for (int i = 0; i < count; i++) {
        buffer_printf(&manifest, "- {name: j%d, ", i);
        struct model_job job = invent_job(world, &manifest);
        OWNED(strings) struct strings names = {0};
        for (int k = 0; k < count; k++) {
            documents[i].needs[k] = (needs_later_ones ? k > i : k < i) && one_in(world, 2);
            if (documents[i].needs[k])
                strings_addf(&names, "j%d", k);
        }
        if (earlier_id && one_in(world, 4)) {
            job.needs[job.need_count++] = earlier_id;
            strings_addf(&names, "'%d'", earlier_id);
        }
        OWNED_MEMORY char *needs = strings_join(&names, ", ");
        buffer_printf(&manifest, ", needs: [%s]", needs);
        job.when = names.count && one_in(world, 2) ? (enum when)(1 + below(world, 3)) : WHEN_UNSTATED;
        job.ungathered = job.when != WHEN_UNSTATED;
        if (job.when)
            buffer_printf(&manifest, ", when: %s", whens[job.when]);
        documents[i].count = 1 + one_in(world, 4);
        buffer_add(&manifest, documents[i].count == 2 ? ", matrix: {n: [1, 2]}}\n" : "}\n");

        job.setup = job.recipe ? find_setup(world, job.recipe) : 0;
        if (job.recipe && !job.setup)
            job.setup = add_job(
                world, (struct model_job){
                           .builds_setup = true, .recipe = job.recipe, .priority = job.priority, .version = -1});
        for (int n = 0; n < documents[i].count; n++)
            documents[i].ids[n] = add_job(world, job);
    }
    for (int i = 0; i < count; i++) {
        for (int n = 0; n < documents[i].count; n++) {
            struct model_job *job = &world->jobs[documents[i].ids[n]];
            for (int k = 0; k < count; k++)
                for (int m = 0; documents[i].needs[k] && m < documents[k].count; m++)
                    job->needs[job->need_count++] = documents[k].ids[m];
        }
    }
    buffer_printf(&world->steps, "submit, up to job %d:\n%s", world->last_id, manifest.data);
    EXPECT(world, queue_try_submit(world->queue, manifest.data, NULL, NULL, &err));
}

static void claim(struct world *world)
{
    struct claim **place = &world->claims[below(world, CLAIMS_MAX)];
    if (*place)
        return;
    const int worker = world->workers[below(world, WORKERS)];
    const bool time_passes = one_in(world, 3);
    run_sql(world,
            time_passes ? "UPDATE job SET due_ms = 1 WHERE due_ms" : "UPDATE job SET due_ms = 1 << 60 WHERE due_ms");
    EACH_JOB (world, job)
        job->backs_off &= !time_passes;

    struct model_job *job = first_in_line(world);
    buffer_printf(&world->steps, "worker %d claims job %d\n", worker, job ? id_of(world, job) : 0);
    OWNED_MEMORY char *owner = xasprintf("%d", worker);
    EXPECT(world, store_claim(world->queue->store, &(struct claim_request){.owner = owner, .idle = true}, place, &err));
    EXPECT(world, job ? *place && (*place)->job_id == id_of(world, job) : !*place);
    if (!job)
        return;
    EXPECT(world, (*place)->kind == (job->ungathered ? CLAIM_GATHER : CLAIM_RUN));
    EXPECT(world, store_open_pack(world->queue->store, *place, &err));
    job->owner = worker;
    if (job->ungathered)
        return;
    job->attempts++;
    if (job->state && !(job->pinned && job->version >= 0))
        job->version = world->versions[job->state];
}

static void finish(struct world *world)
{
    const int place = below(world, CLAIMS_MAX);
    OWNED(claim) struct claim *claim = TAKE(world->claims[place]);
    if (!claim)
        return;
    struct model_job *job = &world->jobs[claim->job_id];
    const bool is_live = job->owner == strtol(claim->owner, NULL, 10);
    static const enum status ends[] = {STATUS_SUCCEEDED, STATUS_SUCCEEDED, STATUS_SUCCEEDED,
                                       STATUS_FAILED,    STATUS_FAILED,    STATUS_ERROR};
    enum status status = job->cancelling && one_in(world, 2) ? STATUS_CANCELLED : ends[below(world, COUNT_OF(ends))];
    if (claim->kind == CLAIM_GATHER && status == STATUS_FAILED)
        status = STATUS_SUCCEEDED;
    buffer_printf(&world->steps, "worker %s ends its claim of job %d as %s\n", claim->owner, id_of(world, job),
                  status_name(status));

    if (claim->kind == CLAIM_GATHER && status == STATUS_SUCCEEDED) {
        EXPECT(world, store_gathered(world->queue->store, claim, claim->spec, &claim->pack, NULL, &err));
        if (!is_live)
            return;
        job->ungathered = false;
        job->owner = job->free_attempts = 0;
        if (job->cancelling)
            end(job, STATUS_CANCELLED);
        return;
    }
    OWNED(outcome) struct outcome outcome = outcome_with(status);
    outcome.transient = status == STATUS_ERROR;
    outcome.has_state = job->state;
    outcome_add_artifact(&outcome, world->queue->home, "result", (char)below(world, 100), 512);
    outcome.state.tar = outcome.artifacts[0].blob;
    EXPECT(world, store_finish(world->queue->store, claim, &outcome, &err));
    if (!is_live)
        return;
    world->versions[job->state] += status == STATUS_SUCCEEDED && !job->pinned;
    end_claim(job, status);
}

static void kill_worker(struct world *world)
{
    int *worker = &world->workers[below(world, WORKERS)];
    buffer_printf(&world->steps, "worker %d dies\n", *worker);
    OWNED_MEMORY char *owner = xasprintf("%d", *worker);
    EXPECT(world, store_release_owner(world->queue->store, owner, NULL, &err));
    EACH_JOB (world, job)
        if (job->owner == *worker)
            end_claim(job, STATUS_INTERRUPTED);
    *worker = ++world->last_worker;
}

static struct ids some_jobs(struct world *world, const char *what, bool only_ended)
{
    struct ids ids = {0};
    for (int tries = 1 + below(world, 4); tries > 0; tries--) {
        int id = any_job(world);
        if (id && (!only_ended || ended(&world->jobs[id])))
            ids_add(&ids, id);
    }
    ids_sort(&ids);
    OWNED_MEMORY char *list = ids_json(ids.items, ids.count);
    buffer_printf(&world->steps, "%s %s\n", what, list);
    return ids;
}

static void cancel(struct world *world)
{
    OWNED(ids) struct ids ids = some_jobs(world, "cancel", false);
    EXPECT(world, store_cancel(world->queue->store, &ids, NULL, &err));
    for (size_t i = 0; i < ids.count; i++)
        cancel_job(&world->jobs[ids.items[i]]);
    skip_all_that_are_due(world);
    for (size_t i = 0; i < ids.count; i++) {
        int setup = world->jobs[ids.items[i]].setup;
        if (setup && !has_unfinished_dependant(world, setup))
            cancel_job(&world->jobs[setup]);
    }
}

static void review(struct world *world)
{
    int64_t id = any_job(world);
    if (!id)
        return;
    struct model_job *job = &world->jobs[id];
    const bool approved = !one_in(world, 4), held = is_in(world, job, "held");
    buffer_printf(&world->steps, "%s job %d\n", approved ? "approve" : "reject", (int)id);
    EXPECT(world, store_review(world->queue->store, &(struct ids){&id, 1}, approved, "someone", NULL, &err) == held);
    job->approved |= held && approved;
    if (held && !approved)
        end(job, STATUS_REJECTED);
}

static int add_retry(struct world *world, int id, bool pinned)
{
    const struct model_job *old = &world->jobs[id];
    return add_job(world,
                   (struct model_job){.run = old->run,
                                      .parent = id,
                                      .priority = old->builds_setup ? 0 : old->priority,
                                      .retries = old->retries,
                                      .state = old->state,
                                      .recipe = old->recipe,
                                      .when = old->when == WHEN_FAILED && !old->ungathered ? WHEN_FINISHED : old->when,
                                      .builds_setup = old->builds_setup,
                                      .needs_approval = old->needs_approval,
                                      .ungathered = old->ungathered,
                                      .pinned = pinned && old->state,
                                      .version = pinned ? old->version : -1});
}

/* The job that a retry needs in place of `id`. */
static int newest_retry(const struct world *world, int id, int first_new_id)
{
    int newest = id;
    EACH_JOB (world, job)
        if (job->parent == id && (world->jobs[id].status != STATUS_SUCCEEDED || id_of(world, job) >= first_new_id))
            newest = (int)max64(newest, newest_retry(world, id_of(world, job), first_new_id));
    return newest;
}

static void retry(struct world *world)
{
    const bool pinned = one_in(world, 4);
    OWNED(ids) struct ids ids = some_jobs(world, pinned ? "retry, pinned," : "retry", true);
    bool possible = true;
    for (size_t i = 0; i < ids.count; i++) {
        const struct model_job *old = &world->jobs[ids.items[i]];
        for (int k = 0; k < old->need_count; k++)
            possible &= old->attempts || world->jobs[old->needs[k]].stored;
    }
    OWNED(ids) struct ids copies = {0};
    EXPECT(world, store_retry(world->queue->store, &ids, pinned ? DERIVE_PINNED_RETRY : DERIVE_RETRY, NULL, &copies,
                              &err) == possible);
    const int first_new_id = world->last_id + 1;
    for (size_t i = 0; i < copies.count; i++)
        EXPECT(world, copies.items[i] == add_retry(world, (int)ids.items[i], pinned));
    for (size_t i = 0; i < copies.count; i++) {
        struct model_job *job = &world->jobs[copies.items[i]];
        const struct model_job *old = &world->jobs[job->parent];
        for (int k = 0; k < old->need_count; k++)
            if (world->jobs[old->needs[k]].stored)
                job->needs[job->need_count++] = newest_retry(world, old->needs[k], first_new_id);
        if (!old->setup)
            continue;
        /* A retry never waits for a set-up that has failed, or that is about to be cancelled. */
        job->setup = newest_retry(world, old->setup, first_new_id);
        const struct model_job *setup = &world->jobs[job->setup];
        if (ended(setup) ? ended_badly(setup) : setup->cancelling) {
            int other = find_setup(world, job->recipe);
            job->setup = other ? other : add_retry(world, job->setup, false);
        }
    }
}

static bool gc_must_keep(const struct world *world, const struct model_job *kept)
{
    EACH_JOB (world, job)
        if (kept->builds_setup && job->setup && job->setup <= id_of(world, kept) && job->recipe == kept->recipe)
            return true;
    return !ended(kept) || has_unfinished_dependant(world, id_of(world, kept));
}

static void collect_garbage(struct world *world)
{
    const struct retention retention = {.older_than_ms = -1, .keep = below(world, 8)};
    buffer_printf(&world->steps, "gc, keeping %d\n", (int)retention.keep);
    struct gc_report report;
    EXPECT(world, store_gc(world->queue->store, &retention, &report, &err));

    OWNED(ids) struct ids gone = {0};
    for (int id = world->last_id, newer = 0; id > 0; id--) {
        const struct model_job *job = &world->jobs[id];
        if (job->stored && ended(job) && newer++ >= retention.keep && !gc_must_keep(world, job))
            ids_add(&gone, id);
    }
    for (size_t i = 0; i < gone.count; i++)
        world->jobs[gone.items[i]].stored = false;
    EACH_JOB (world, job) /* a set-up of any age goes once nothing uses it */
        job->stored = !job->builds_setup || gc_must_keep(world, job);
}

/* The comparison. */

static void compare_job(struct world *world, const struct model_job *job, const char *got)
{
    OWNED(ids) struct ids needs = {0};
    for (int id = 1; id <= world->last_id; id++)
        if (job_needs(job, id))
            ids_add(&needs, id);
    OWNED_MEMORY char *list = ids_json(needs.items, needs.count);
    const char *state = queue_state_of(world, job);
    const bool state_is_status = same_text(state, "held") || same_text(state, "running");
    OWNED_MEMORY char *expected =
        xasprintf("job %d of run %d: %s, %s, not_needed %d, owner %d, attempts %d with %d open, version %d, needs %s",
                  id_of(world, job), job->run, state, state_is_status ? state : status_name(job->status),
                  job->not_needed, job->owner, job->attempts, same_text(state, "running"), job->version, list);
    if (!same_text(expected, got))
        give_up(world, expected, got ? got : "no more jobs");
}

static sqlite3_stmt *prepare(struct world *world, const char *sql)
{
    sqlite3_stmt *statement;
    assert_int_equal(sqlite3_prepare_v2(world->queue->store->db, sql, -1, &statement, NULL), SQLITE_OK);
    return statement;
}

static const char *next_text(sqlite3_stmt *statement)
{
    return sqlite3_step(statement) == SQLITE_ROW ? (const char *)sqlite3_column_text(statement, 0) : NULL;
}

static void compare(struct world *world)
{
    OWNED(prepared)
    sqlite3_stmt *jobs = prepare(
        world,
        "SELECT printf('job %d of run %d: %s, %s, not_needed %d, owner %d, attempts %d with %d open, version %d, needs "
        "%s',"
        "id, run_id, queue_state, status, reason_code IS 'not_needed', owner, attempts,"
        "(SELECT count(*) FROM attempt WHERE job_id = id AND finished_ms IS NULL), coalesce(state_version, -1),"
        "(SELECT json_group_array(needed_id) FROM (SELECT DISTINCT needed_id FROM need WHERE job_id = id ORDER BY 1)))"
        "FROM job ORDER BY id");
    EACH_JOB (world, job)
        compare_job(world, job, next_text(jobs));
    const char *extra = next_text(jobs);
    if (extra)
        give_up(world, "no more jobs", extra);

    OWNED(prepared)
    sqlite3_stmt *faults = prepare(
        world,
        "SELECT 'a wrong count' FROM job_count c WHERE stored <> (SELECT count(*) FROM job WHERE status = c.status) "
        "UNION ALL SELECT 'a run with no job' FROM run WHERE NOT EXISTS (SELECT 1 FROM job WHERE run_id = run.id) "
        "UNION ALL SELECT 'a step with two latest jobs' FROM job GROUP BY coalesce(step_id, id) HAVING sum(latest) > 1 "
        "UNION ALL SELECT 'a wrong count in a run' FROM run WHERE (queued, held, running) <> (SELECT total(status = "
        "'queued'), "
        "total(status = 'held'), total(status = 'running') FROM job WHERE run_id = run.id AND latest) "
        "UNION ALL SELECT 'a job whose run is gone' FROM job WHERE run_id NOT IN (SELECT id FROM run)");
    const char *fault = next_text(faults);
    if (fault)
        give_up(world, "sound tables", fault);
}

static void take_step(struct world *world, void (*step)(struct world *))
{
    step(world);
    skip_all_that_are_due(world);
    compare(world);
}

static void try_seed(long seed)
{
    static void (*const steps[])(struct world *) = {
        submit, submit, claim,  claim,  claim,  claim, claim, claim,  claim,  finish,      finish,
        finish, finish, finish, finish, cancel, retry, retry, review, review, kill_worker, collect_garbage};
    OWNED_MEMORY struct world *world = xcalloc(1, sizeof(*world));
    world->seed = (uint64_t)seed;
    for (int i = 0; i < WORKERS; i++)
        world->workers[i] = ++world->last_worker;
    buffer_printf(&world->steps, "seed %ld\n", seed);
    assert_int_equal(queue_setup((void **)&world->queue), 0);
    run_sql(world, "PRAGMA synchronous = OFF");

    for (int i = 0; i < STEPS; i++)
        take_step(world, steps[below(world, COUNT_OF(steps))]);

    for (int i = 0; i < CLAIMS_MAX; i++)
        claim_free(world->claims[i]);
    buffer_cleanup(&world->steps);
    assert_int_equal(queue_teardown((void **)&world->queue), 0);
}

static void the_queue_does_what_its_model_does(void **state)
{
    (void)state;
    for (long seed = first_seed; seed < first_seed + seed_count; seed++)
        try_seed(seed);
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtol(argv[1], NULL, 10);
        seed_count = strtol(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_queue_does_what_its_model_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
