#include "tests/unit/support/unit.h"

#include <string.h>

#include "runtimes/backends/runsc/placement.h"

struct choice {
    const char *cores; /* a letter for each CPU; siblings have the same, and a capital is an efficiency core */
    /* For each CPU: '.' idle, 'c' claimed, 'h' held, 'b' busy, 'B' held and busy, 'l' lightly used and held, and '-'
     * not allowed. */
    const char *states;
    int wanted;
    const char *expected; /* an 'x' for each chosen CPU */
    int first;
};

static void assert_choice(struct choice choice)
{
    OWNED_MEMORY struct host_cpus *cpus = xcalloc(1, sizeof(*cpus));
    cpus->count = (int)strlen(choice.cores);
    cpus->first = choice.first;
    for (int i = 0; i < cpus->count; i++) {
        const char core = choice.cores[i], state = choice.states[i];
        cpus->items[i] = (struct host_cpu){
            .core = (int)(strchr(choice.cores, core) - choice.cores),
            .top_khz = core < 'a' ? 3000000 : 5000000 - i * 1000,
            .allowed = state != '-',
            .claimed = state == 'c',
            .held = strchr("hBl", state),
            .busy_percent = state == 'l' ? 15 : 0,
        };
        if (strchr("bB", state))
            cpus->items[i].busy_percent = 100;
    }
    const cpu_set_t chosen = placement_choose(cpus, choice.wanted);
    OWNED_MEMORY char *seen = xstrdup(choice.cores);
    for (int i = 0; i < cpus->count; i++)
        seen[i] = CPU_ISSET(i, &chosen) ? 'x' : '.';
    assert_string_equal(seen, choice.expected);
}

#define CHOICE(...) assert_choice((struct choice){.cores = __VA_ARGS__})

static void a_whole_core_comes_before_a_sibling_however_they_are_numbered(void **state)
{
    (void)state;
    CHOICE("aabb", "c...", 1, "..x.");
    CHOICE("abab", "c...", 1, ".x..");
    CHOICE("aabb", "b...", 1, "..x.");
    CHOICE("aabb", "....", 2, "x.x.");
    CHOICE("aaaabbbb", "cc..c...", 1, ".....x..");
    CHOICE("aabb", "c.c.", 1, ".x..");
}

static void only_allowed_and_unclaimed_cpus_are_chosen_and_all_or_none(void **state)
{
    (void)state;
    CHOICE("abcd", "-c..", 2, "..xx");
    CHOICE("abcd", "-cc.", 2, "....");
    CHOICE("ab", "cc", 1, "..");
    CHOICE("ab", "hh", 3, "..");
    CHOICE("ab", "h.", 0, "..");
}

static void a_sandbox_moves_only_for_a_clearly_better_cpu(void **state)
{
    (void)state;
    CHOICE("abc", "..h", 1, "..x");
    CHOICE("abc", "..l", 1, "..x");
    CHOICE("abc", "b.B", 1, ".x.");
    CHOICE("abc", "bbB", 1, "..x");
    CHOICE("aabb", "ch..", 1, "..x.");
    CHOICE("aabb", "chc.", 1, ".x..");
    CHOICE("aabb", "hh..", 2, "x.x.");
}

static void an_efficiency_core_comes_after_a_fast_one_and_before_half_of_one(void **state)
{
    (void)state;
    CHOICE("ABcc", "....", 1, "..x.");
    CHOICE("ABcc", "h...", 1, "..x.");
    CHOICE("ABcc", "..c.", 1, "x...");
}

static void among_equals_the_search_starts_at_the_workers_own_cpu(void **state)
{
    (void)state;
    CHOICE("abcd", "....", 1, "..x.", 2);
    CHOICE("abcd", "....", 2, "x..x", 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_core_comes_before_a_sibling_however_they_are_numbered),
        cmocka_unit_test(only_allowed_and_unclaimed_cpus_are_chosen_and_all_or_none),
        cmocka_unit_test(a_sandbox_moves_only_for_a_clearly_better_cpu),
        cmocka_unit_test(an_efficiency_core_comes_after_a_fast_one_and_before_half_of_one),
        cmocka_unit_test(among_equals_the_search_starts_at_the_workers_own_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
