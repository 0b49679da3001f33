/* Times the store's calls in the home that it is given, and prints medians in microseconds as JSON. queue_scale.py
 * builds and runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "store/queue/queue.h"
#include "store/queue/submit.h"
#include "store/queue/watch.h"

enum { ROUNDS = 60 };
enum step { OPEN_ALONE, OPEN, SUBMIT, CLOSE, CLAIM, FINISH, READ, CLOSE_LAST, STEP_COUNT };
static const char *const step_names[] = {"open_alone", "open",   "submit", "close",
                                         "claim",      "finish", "read",   "close_last"};

struct stopwatch {
    double last_us;
    int round;
    double laps_us[STEP_COUNT][ROUNDS];
};

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static bool lap(struct stopwatch *watch, enum step step)
{
    double now = now_us();
    watch->laps_us[step][watch->round] = now - watch->last_us;
    watch->last_us = now;
    return true;
}

/* A client's submission, and a worker's handling of it. With no `worker`, one handle does both, as in a cold run. */
static bool one_job(const char *home, const struct submission *submission, struct store *worker,
                    struct stopwatch *watch, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    OWNED(claim) struct claim *claim = NULL;
    OWNED(job_state) struct job_state state = {0};
    OWNED(outcome) struct outcome outcome = outcome_blank();
    outcome_set(&outcome, STATUS_SUCCEEDED, REASON_EXITED, "exited with code 0");

    watch->last_us = now_us();
    struct store *client = store_open(home, err), *runner = worker ? worker : client;
    bool ok = client && lap(watch, worker ? OPEN : OPEN_ALONE) &&
              store_submit(client, submission, &(struct submit_options){0}, &ids, err) && lap(watch, SUBMIT) &&
              store_claim(runner, &(struct claim_request){.owner = "bench", .idle = true}, &claim, err) &&
              (claim || error_set(err, "nothing to claim")) && store_open_pack(runner, claim, err) &&
              lap(watch, CLAIM) && store_finish(runner, claim, &outcome, err) && lap(watch, FINISH) &&
              store_job_state(client, claim->job_id, &state, err) && lap(watch, READ);
    store_close(client);
    return ok && lap(watch, worker ? CLOSE : CLOSE_LAST);
}

static bool measure(const char *home, struct stopwatch *watch, struct error *err)
{
    static const char manifest[] = "script: print(1)";
    OWNED(config) struct config *config = config_load(home, err);
    if (!config)
        return false;
    struct envelope envelope = {.config = config};
    OWNED(submission) struct submission *submission = submission_new(&envelope);
    if (!submission_add_text(submission, "bench", NULL, manifest, strlen(manifest), err) ||
        !submission_finish(submission, err))
        return false;
    for (watch->round = 0; watch->round < ROUNDS; watch->round++) {
        if (!one_job(home, submission, NULL, watch, err))
            return false;
    }
    OWNED(store) struct store *worker = store_open(home, err);
    for (watch->round = 0; watch->round < ROUNDS; watch->round++) {
        if (!worker || !one_job(home, submission, worker, watch, err))
            return false;
    }
    return true;
}

static int compare_laps(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    struct stopwatch watch = {0};
    struct error err = {.message = "usage: queue_scale HOME"};
    if (argc != 2 || !measure(argv[1], &watch, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    for (enum step step = 0; step < STEP_COUNT; step++) {
        qsort(watch.laps_us[step], ROUNDS, sizeof(double), compare_laps);
        printf("%s\"%s\": %.0f", step ? ", " : "{", step_names[step], watch.laps_us[step][ROUNDS / 2]);
    }
    puts("}");
    return 0;
}
