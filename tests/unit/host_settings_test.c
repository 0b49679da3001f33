/* Which of a host's settings the host image takes, on a host that is a scratch folder. */
#include "runtimes/images/host_settings.h"

#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "tests/unit/support/unit.h"

#define SHIPPED "abc"
#define ITS_MD5 "900150983cd24fb0d6963f7d28e17f72"

static void put(const char *host, const char *name, const char *text, mode_t mode)
{
    scratch_write(host, name, text, strlen(text));
    OWNED_MEMORY char *path = path_join(host, name);
    assert_int_equal(chmod(path, mode), 0);
    for (char *slash; (slash = strrchr(path, '/')) > path + strlen(host);) {
        *slash = '\0';
        assert_int_equal(chmod(path, ends_with(path, "/closed") ? 0700 : 0755), 0);
    }
}

static void put_link(const char *host, const char *name, const char *target)
{
    OWNED_MEMORY char *path = path_join(host, name);
    assert_int_equal(symlink(target, path), 0);
}

static void furnish(const char *host)
{
    static const char *const conffiles[] = {"app/kept.conf",  "app/with space", "app/edited",
                                            "app/private",    "app/closed/one", "app/gone",
                                            "app/now-a-link", "pip.conf",       "ssh/ssh_config"};
    OWNED(buffer) struct buffer status = {0};
    buffer_add(&status, "Package: app\nConffiles:\n");
    for (size_t i = 0; i < COUNT_OF(conffiles); i++) {
        OWNED_MEMORY char *name = path_join("etc", conffiles[i]);
        buffer_printf(&status, " /%s " ITS_MD5 "\n", name);
        if (!strstr(name, "gone") && !strstr(name, "link"))
            put(host, name, strstr(name, "edited") ? "token" : SHIPPED, strstr(name, "private") ? 0640 : 0644);
    }
    buffer_add(&status, "Description: text\n /etc/app/described " ITS_MD5 "\n");
    put(host, "var/lib/dpkg/status", status.data, 0644);
    put(host, "etc/app/described", SHIPPED, 0644);
    put(host, "etc/machine-id", SHIPPED, 0644);
    put_link(host, "etc/app/now-a-link", "../machine-id");

    put(host, "var/lib/ucf/registry", "app \t /etc/app/copied\napp \t /etc/app/filled-in\n", 0644);
    put(host, "var/lib/dpkg/info/app:amd64.md5sums", ITS_MD5 "  usr/share/app/copied\n", 0644);
    put(host, "etc/app/copied", SHIPPED, 0644);
    put(host, "etc/app/filled-in", "host = db.example", 0644);

    put_link(host, "etc/app/20-kept.conf", "kept.conf");
    put_link(host, "etc/app/20-edited", "/etc/app/edited");
    put_link(host, "etc/app/theme", "/usr/share/app/theme");
    put_link(host, "etc/localtime", "/usr/share/zoneinfo/Europe/Berlin");
    put(host, "etc/ld.so.cache", "made here", 0644);
}

static void assert_lists(const char *root, const char *folder, const char *expected)
{
    struct error err;
    OWNED_MEMORY char *path = path_join(root, folder);
    OWNED(strings) struct strings names = {0};
    assert_ok(folder_list(path, &names, &err), &err);
    OWNED_MEMORY char *found = strings_join(&names, ",");
    assert_string_equal(found, expected);
}

static void only_what_is_public_and_as_a_package_shipped_it_gets_in(void **state)
{
    struct error err;
    OWNED_MEMORY char *host = path_join(*state, "host");
    OWNED_MEMORY char *root = path_join(*state, "root");
    furnish(host);
    assert_ok(make_folders(root, 0755, &err) && host_settings_copy(host, root, false, &err), &err);
    assert_lists(root, "etc", "app,ld.so.cache");
    assert_lists(root, "etc/app", "20-kept.conf,copied,kept.conf,theme,with space");

    OWNED(buffer) struct buffer before = {0};
    OWNED(buffer) struct buffer after = {0};
    host_settings_stamp(host, &before);
    put(host, "var/lib/dpkg/status", "", 0644);
    host_settings_stamp(host, &after);
    assert_string_not_equal(before.data, after.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_what_is_public_and_as_a_package_shipped_it_gets_in, scratch_setup,
                                        scratch_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
