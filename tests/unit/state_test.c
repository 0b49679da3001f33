/* Which tars may become a state. */
#include "tests/unit/support/unit.h"

#include <archive_entry.h>
#include <stdio.h>

#include "jobs/packing/state_tar.h"

/* A member is "f NAME", "d NAME", "p NAME" (a FIFO), "s NAME TARGET" or "h NAME TARGET". A file has 600 bytes. */
static void write_member(struct archive *tar, const char *member)
{
    char kind, name[64], target[64] = "";
    static const char content[600];
    sscanf(member, "%c %63s %63s", &kind, name, target);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, 04755 | (kind == 'd'   ? AE_IFDIR
                                           : kind == 's' ? AE_IFLNK
                                           : kind == 'p' ? AE_IFIFO
                                                         : AE_IFREG));
    archive_entry_set_size(entry, kind == 'f' ? sizeof(content) : 0);
    if (*target)
        (kind == 's' ? archive_entry_copy_symlink : archive_entry_copy_hardlink)(entry, target);
    assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
    archive_write_data(tar, content, (size_t)archive_entry_size(entry));
    archive_entry_free(entry);
}

/* "taken", "malformed" or "over". */
static const char *judge(const char *folder, const char *const *members)
{
    static char bytes[16384];
    size_t size;
    struct archive *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    archive_write_open_memory(tar, bytes, sizeof(bytes), &size);
    for (; *members; members++)
        write_member(tar, *members);
    archive_write_free(tar);

    OWNED(spool) struct spool *spool = spool_new(folder);
    struct state_intake intake = {.spool = spool, .limit_bytes = 1200};
    struct error err;
    tar = archive_read_new();
    archive_read_support_format_tar(tar);
    assert_int_equal(archive_read_open_memory(tar, bytes, size), ARCHIVE_OK);
    bool taken = state_take(&intake, tar, &err);
    archive_read_free(tar);
    assert_true(taken || err.kind == ERROR_INVALID);
    return taken ? "taken" : intake.over_limit ? "over" : "malformed";
}

static void only_what_a_folder_could_hold_is_taken(void **state)
{
    static const char *const cases[][7] = {
        {"taken"},
        {"taken", "d a", "f a/b", "h c a/b", "s d /anywhere", "f e"},
        {"over", "f a", "f b", "f c"},
        {"malformed", "f ../a"},
        {"malformed", "f /a"},
        {"malformed", "f a/b"},
        {"malformed", "f a", "f a"},
        {"malformed", "s a elsewhere", "f a/b"},
        {"malformed", "s a elsewhere", "d a"},
        {"malformed", "s a elsewhere", "h b a", "f b/c"},
        {"malformed", "h a ../outside"},
        {"malformed", "d a", "h b a"},
        {"malformed", "p a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (!same_text(judge(*state, cases[i] + 1), cases[i][0]))
            fail_msg("case %zu is not %s", i, cases[i][0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_what_a_folder_could_hold_is_taken, scratch_setup, scratch_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
