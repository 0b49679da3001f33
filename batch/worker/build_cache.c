#include "batch/worker/build_cache.h"

#include <poll.h>
#include <stdlib.h>

#include "batch/worker/build.h"
#include "batch/worker/slot_sandbox.h"
#include "jobs/base/clock.h"
#include "jobs/base/exact_tar.h"
#include "jobs/base/thread.h"
#include "jobs/packing/tar_reader.h"
#include "runtimes/images/setup_root.h"

enum { ENTRIES_MAX = 64, STOP_CHECK_MS = 100 };
#define CACHE_BYTES_MAX (256 * MIB)
/* A remote image has no digest here, so a new one of the same name is noticed only after this. */
#define ENTRY_LIFE_MS (10 * MINUTE_MS)

struct entry {
    struct digest key;
    struct build build; /* its maker's until `made` */
    bool made;
    int64_t expires_ms; /* steady. After that nobody new may use it. */
    int users;
    struct entry *next;
};

struct build_cache {
    pthread_mutex_t lock; /* covers the list, and all of an entry but its build */
    pthread_cond_t changed;
    struct entry *entries; /* the newest first */
};

struct build_cache *build_cache_new(void)
{
    struct build_cache *cache = xcalloc(1, sizeof(*cache));
    *cache = (struct build_cache){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return cache;
}

static void remove_entry(struct entry **link)
{
    struct entry *entry = *link;
    *link = entry->next;
    build_cleanup(&entry->build);
    free(entry);
}

void build_cache_free(struct build_cache *cache)
{
    while (cache && cache->entries)
        remove_entry(&cache->entries);
    free(cache);
}

static bool hash_files(const struct pack *pack, struct sha256_ctx *hash, struct error *err)
{
    OWNED(tar_reader) struct tar_reader reader = {.blob = pack_joined(pack)};
    while (tar_reader_next(&reader)) {
        struct archive_entry *entry = reader.entry;
        if (same_text(archive_entry_pathname(entry), PACK_STDIN_PATH))
            continue;
        OWNED(buffer) struct buffer head = {0};
        buffer_printf(&head, "%s\n%o %lld\n", archive_entry_pathname(entry), archive_entry_mode(entry),
                      (long long)archive_entry_size(entry));
        if (!sink_to_sha256(hash, head.data, head.size, err) ||
            !tar_member_stream(reader.tar, sink_to_sha256, hash, err))
            return false;
    }
    return tar_reader_check(&reader, "the pack", err);
}

/* Of all that the compiler can depend on. The spec has the scope, the image's name and the limits. */
static bool key_of(const struct slot *slot, const struct attempt *attempt, struct digest *out, struct error *err)
{
    struct spec spec = *attempt->spec;
    spec.has_stdin = false;
    spec.limits.timeout_ms = spec.compile_timeout_ms ? spec.compile_timeout_ms : spec.limits.timeout_ms;
    OWNED(json) json_t *settings = spec_to_json(&spec);
    OWNED_MEMORY char *spec_text = json_compact(settings);
    OWNED_MEMORY char *image_id = setup_image_id(slot->worker->config, &spec);
    OWNED(buffer) struct buffer head = {0};
    buffer_printf(&head, "%s\n%s\n%s\n", spec_text, attempt->policy->text, image_id ? image_id : "");
    struct sha256_ctx hash;
    sha256_init(&hash);
    if (!sink_to_sha256(&hash, head.data, head.size, err) || !hash_files(attempt->pack, &hash, err))
        return false;
    *out = digest_finish(&hash);
    return true;
}

static struct entry *find(const struct build_cache *cache, const struct digest *key)
{
    struct entry *entry = cache->entries;
    while (entry && !(same_text(entry->key.hex, key->hex) && entry->expires_ms > clock_steady_ms()))
        entry = entry->next;
    return entry;
}

/* Gives an entry that is made, or a new one for the caller to make. It waits while another job is making it, and gives
 * NULL if the job is stopped meanwhile. */
static struct entry *take(struct build_cache *cache, const struct digest *key, int stop_fd)
{
    LOCKED(&cache->lock);
    struct entry *entry;
    while ((entry = find(cache, key)) && !entry->made) {
        if (fd_ready(stop_fd, POLLIN, 0))
            return NULL;
        thread_wait(&cache->changed, &cache->lock, clock_steady_ms() + STOP_CHECK_MS);
    }
    if (!entry) {
        entry = xcalloc(1, sizeof(*entry));
        *entry = (struct entry){.key = *key, .expires_ms = NEVER_MS, .next = cache->entries};
        cache->entries = entry;
    }
    entry->users++;
    return entry;
}

/* An error in the source will come again. A time-out, a crash or a limit that was met may not. */
static void publish(struct build_cache *cache, struct entry *entry)
{
    const struct outcome *compiled = &entry->build.compiled;
    const bool repeats = compiled->status == STATUS_SUCCEEDED ||
                         (compiled->reason_code == REASON_COMPILE_FAILED && !compiled->signal && !compiled->cause);
    LOCKED(&cache->lock);
    entry->made = true;
    entry->expires_ms = repeats ? clock_steady_ms() + ENTRY_LIFE_MS : 0;
    pthread_cond_broadcast(&cache->changed);
}

/* Also removes the unused entries that have expired or are past the cache's limits. */
static void release(struct build_cache *cache, struct entry *used)
{
    LOCKED(&cache->lock);
    used->users--;
    int64_t count = 0, bytes = 0;
    for (struct entry **link = &cache->entries; *link;) {
        const struct entry *entry = *link;
        const struct outcome *compiled = &entry->build.compiled;
        const int64_t size_bytes =
            entry->made ? entry->build.files.size_bytes + (int64_t)(compiled->out.kept.size + compiled->err.kept.size)
                        : 0;
        const bool fits = count < ENTRIES_MAX && bytes + size_bytes <= CACHE_BYTES_MAX;
        if (!entry->users && (!fits || entry->expires_ms <= clock_steady_ms())) {
            remove_entry(link);
            continue;
        }
        count++;
        bytes += size_bytes;
        link = &(*link)->next;
    }
}

static void run_built(struct slot *slot, const struct attempt *attempt, const struct profile *profile,
                      const struct build *build, struct outcome *outcome)
{
    struct spec spec = *attempt->spec;
    spec.compile = (struct strings){0};
    const struct pack pack = {.parts = {pack_joined(attempt->pack), build->files},
                              .part_count = 2,
                              .footprint_bytes = attempt->pack->footprint_bytes + build->files.size_bytes,
                              .file_count = attempt->pack->file_count};
    struct attempt running = *attempt;
    running.spec = &spec;
    running.pack = &pack;
    if (outcome->out.kept.size || outcome->err.kept.size) /* a live file must be the start of what is stored */
        running.live_paths[LIVE_STDOUT] = running.live_paths[LIVE_STDERR] = NULL;
    OWNED(outcome) struct outcome ran = outcome_blank();
    slot_run_in_pool(slot, &running, profile, false, &ran);
    outcome_copy_verdict(outcome, &ran);
    outcome_add_output(outcome, &ran);
    outcome_add_run(outcome, &ran);
    outcome->artifacts = TAKE(ran.artifacts);
    outcome->artifact_count = ran.artifact_count;
    ran.artifact_count = 0;
    outcome->spool = TAKE(ran.spool);
    outcome->result = TAKE(ran.result);
}

/* The job gets the compiler's words, and none of the measures of the sandbox in which another job compiled. */
static void forget_compiling(struct outcome *outcome)
{
    outcome->compile_ms = 0;
    outcome->cpu_ms = outcome->startup_ms = outcome->peak_memory_bytes = UNMEASURED;
    outcome->start_mode = START_UNKNOWN;
}

void build_cache_run(struct slot *slot, const struct attempt *attempt, const struct profile *profile,
                     struct outcome *outcome)
{
    struct build_cache *cache = slot->worker->builds;
    struct digest key;
    struct error err;
    if (!key_of(slot, attempt, &key, &err)) {
        outcome_set_error(outcome, &err);
        return;
    }
    struct entry *entry = take(cache, &key, slot->stop_fd);
    if (!entry) {
        outcome_set(outcome, STATUS_CANCELLED, REASON_CANCELLED, "cancelled while it ran");
        return;
    }
    const bool was_made = entry->made;
    if (!was_made) {
        build_make(slot, attempt, profile, &entry->build);
        publish(cache, entry);
    }
    const bool can_run = build_report(&entry->build, attempt, outcome);
    if (was_made)
        forget_compiling(outcome);
    if (can_run)
        run_built(slot, attempt, profile, &entry->build, outcome);
    release(cache, entry);
}
