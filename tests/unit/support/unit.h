/* What every unit test needs: cmocka in the order that it wants, and a scratch folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "jobs/base/clock.h"
#include "jobs/base/error.h"

#define assert_contains(text, part)                                  \
    do {                                                             \
        if (!strstr((text), (part)))                                 \
            fail_msg("\"%s\" does not hold \"%s\"", (text), (part)); \
    } while (0)

/* Fails with the error's message when the call returns false or NULL. */
#define assert_ok(call, err)                           \
    do {                                               \
        if (!(call))                                   \
            fail_msg("%s: %s", #call, (err)->message); \
    } while (0)

/* For what another thread brings about. Fails after a minute. */
#define assert_eventually(condition)                                                               \
    for (const int64_t until_ms_ = clock_steady_ms() + MINUTE_MS; !(condition); clock_sleep_ms(5)) \
        if (clock_steady_ms() > until_ms_)                                                         \
    fail_msg("never happened: %s", #condition)

/* cmocka fixtures: *state becomes the path of a new, empty folder, which teardown removes. */
int scratch_setup(void **state);
int scratch_teardown(void **state);

/* Writes a file below `folder`, making its parents. */
void scratch_write(const char *folder, const char *name, const void *data, size_t size);
