/* The input is a TZif file, or a cron expression with an optional zone name on a second line. */
#include <stdlib.h>
#include <string.h>

#include "jobs/schedule/cron.h"
#include "jobs/schedule/timezone.h"

#define SOME_DAY_MS INT64_C(1806192000000) /* 2027-03-28, when Europe changes its clocks */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_zone(const uint8_t *data, size_t size)
{
    OWNED(zone) struct zone *zone = zone_parse(data, size);
    if (!zone)
        return;
    int64_t at_s = SOME_DAY_MS / SECOND_MS;
    struct zone_period period = zone_period_at(zone, at_s);
    if (period.since_s > at_s || period.until_s <= at_s)
        abort();
}

static void try_expression(const uint8_t *data, size_t size)
{
    OWNED_MEMORY char *text = xstrndup((const char *)data, size);
    char *zone_name = text;
    const char *expression = strsep(&zone_name, "\n");
    struct error err;
    OWNED(cron) struct cron *cron = cron_parse(expression, zone_name, &err);
    if (!cron)
        return;
    int64_t first_ms = cron_next_ms(cron, SOME_DAY_MS), second_ms = cron_next_ms(cron, first_ms);
    if (first_ms <= SOME_DAY_MS || second_ms <= first_ms || cron_next_ms(cron, first_ms - 1) != first_ms ||
        cron_latest_ms(cron, first_ms, second_ms - 1) != first_ms)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_zone(data, size);
    try_expression(data, size);
    return 0;
}
