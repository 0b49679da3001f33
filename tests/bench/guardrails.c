/* Times the guardrail filter alone, on honest and on hostile text. guardrails.sh builds and runs it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "jobs/base/units.h"
#include "jobs/guardrails/guardrails.h"

#define CHUNK_BYTES (64 * KIB)
#define SMALL_BYTES (2 * MIB)
#define LARGE_BYTES (8 * MIB)
#define TARGET_MB_PER_S 50
#define MOST_GROWTH 1.5

/* Each is repeated, with a random digit for every # and a random byte for every ~. */
static const struct sample {
    const char *name;
    bool hostile; /* must take linear time, but need not reach the target */
    const char *unit;
} samples[] = {
    {"prose", false, "The report shows that output rose in the ##th week, and you do not need to repeat the survey.\n"},
    {"log", false, "2026-12-## ##:##:##.### INFO worker-# GET https://example.org/items/#### 200 in ###ms\n"},
    {"csv", false, "######,2026-0#-1#,###.##,-##.######,EU,#############\n"},
    {"json", false,
     "{\"id\": #######, \"user\": \"u####@example.org\", \"text\": \"caf\\u00e9 \\\"no. ##\\\"\\nbye\"}\n"},
    {"binary", false, "~"},
    {"one letter", true, "a"},
    {"digits", true, "4###############  "},
    {"backslashes", true, "\\"},
    {"at signs", true, "a.a.a.a.a.a.a.a@"},
    {"token heads", true, "eyJ"},
    {"key heads", true, "AKIA"},
    {"assignments", true, "password="},
    {"url heads", true, "://a:"},
    {"armour", true,
     "-----BEGIN PRIVATE" /* in two pieces, for secret scanners */
     " KEY-----\n"},
    {"orders", true, "ignore all the previous "},
    {"all matches", true, "[INST]"},
};

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool discard(void *context, const void *data, size_t size, struct error *err)
{
    (void)context, (void)data, (void)size, (void)err;
    return true;
}

static double seconds_to_filter(const json_t *settings, const char *data, int64_t size)
{
    struct error err;
    double began = cpu_seconds();
    OWNED(findings) struct findings findings = {0};
    OWNED(guard_filter) struct guard_filter *filter = guard_filter_new(settings, "bench", GUARDED_DATA, discard, NULL);
    bool good = true;
    for (int64_t done = 0; good && done < size; done += CHUNK_BYTES)
        good = guard_filter_write(filter, data + done, (size_t)min64(CHUNK_BYTES, size - done), &err);
    if (!good || !guard_filter_finish(filter, &findings, &err) || guard_filter_blocked(filter))
        abort();
    return cpu_seconds() - began;
}

/* The best of three, since other programs disturb even CPU time. */
static double megabytes_a_second(const json_t *settings, const char *data, int64_t size)
{
    double best = 0;
    for (int round = 0; round < 3; round++)
        best = fmax(best, (double)size / 1e6 / seconds_to_filter(settings, data, size));
    return best;
}

static void fill(char *data, const char *unit)
{
    uint64_t state = 1;
    for (size_t i = 0, size = strlen(unit); i < LARGE_BYTES; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        char c = unit[i % size];
        data[i] = (char)(c == '#' ? '0' + (int)((state >> 40) % 10) : c == '~' ? (int)(state >> 56) : c);
    }
}

int main(void)
{
    OWNED(json) json_t *usual = json_pack("{ss}", "secrets", "flag");
    OWNED(json) json_t *all = json_pack("{ss ss ss}", "secrets", "redact", "pii", "redact", "injection", "redact");
    static const char line[] = "saved https://example.org/report\n";
    printf("one line of output: %.0f us in a new process, ", seconds_to_filter(usual, line, sizeof(line) - 1) * 1e6);
    printf("%.0f us after that\n\n", seconds_to_filter(usual, line, sizeof(line) - 1) * 1e6);

    bool met = true;
    OWNED_MEMORY char *data = xcalloc(LARGE_BYTES, 1);
    printf("%-12s %19s %19s %26s\n", "text", "secrets: flag", "all three: redact", "time a byte, 8M over 2M");
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        fill(data, sample->unit);
        double usual_rate = megabytes_a_second(usual, data, LARGE_BYTES);
        double all_rate = megabytes_a_second(all, data, LARGE_BYTES);
        double growth = megabytes_a_second(all, data, SMALL_BYTES) / all_rate;
        bool good = growth <= MOST_GROWTH && (sample->hostile || all_rate >= TARGET_MB_PER_S);
        printf("%-12s %14.0f MB/s %14.0f MB/s %26.2f%s\n", sample->name, usual_rate, all_rate, growth,
               good ? "" : "  MISSED");
        met = met && good;
    }
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
