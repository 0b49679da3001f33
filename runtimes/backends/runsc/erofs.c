#include "runtimes/backends/runsc/erofs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "jobs/base/blob.h"
#include "jobs/base/clock.h"
#include "jobs/base/units.h"
#include "jobs/manifest/spec.h"
#include "runtimes/backends/runsc/bundle.h"
#include "runtimes/backends/runsc/namespace.h"
#include "runtimes/backends/runsc/program.h"
#include "runtimes/backends/runsc/rootless.h"
#include "runtimes/images/catalog.h"
#include "runtimes/images/image_store.h"
#include "runtimes/images/seal.h"
#include "runtimes/sandbox/snapshot.h"

#define MKFS "mkfs.erofs"
/* Beside a copy's path: why none could be made, so that every job does not try again. */
#define REFUSAL_SUFFIX ".refusal"
#define REFUSAL_LIFE_MS DAY_MS
#define SPARE_BYTES GIB /* what a copy must leave free on the disk */

struct copy {
    const struct config *config;
    const char *id, *root; /* the image's */
    const char *guest;
    const char *path;
    struct progress progress;
};

static bool is_enabled(const struct config *config)
{
    return !json_is_false(json_object_get(json_object_get(config->json, "runsc"), "erofs"));
}

/* Only a gofer can make the mount point for a set-up. A snapshot holds file offsets, which a new copy may change. */
static bool suits(const struct profile *profile)
{
    for (size_t i = 0; i < profile->mount_count; i++)
        if (profile->mounts[i].source || profile->mounts[i].on_disk ||
            same_text(profile->mounts[i].target, SETUP_FOLDER))
            return false;
    return profile->opened_image->digest && !snapshot_wanted(profile);
}

/* erofs-WHERE-WHICH, for where the two programs are installed and which builds they are. NULL if one is missing. */
static char *copy_path(const struct config *config, const char *id, const char *guest)
{
    OWNED_MEMORY char *runsc = runsc_find(IGNORED_ERROR);
    if (!runsc || !guest)
        return NULL;
    OWNED_MEMORY char *where = xasprintf("%s\n%s\n%d", guest, runsc, rootless_is_needed());
    OWNED(buffer) struct buffer which = {0};
    file_append_stamp(&which, guest);
    file_append_stamp(&which, runsc);
    OWNED_MEMORY char *folder = image_store_path(config, "roots", id);
    return xasprintf("%s/erofs-%.8s-%.16s", folder, digest_of(where, strlen(where)).hex,
                     digest_of(which.data, which.size).hex);
}

static bool read_refusal(const char *path, struct buffer *why)
{
    struct stat about;
    OWNED_MEMORY char *note = xasprintf("%s" REFUSAL_SUFFIX, path);
    return stat(note, &about) == 0 && clock_now_ms() - about.st_mtime * SECOND_MS < REFUSAL_LIFE_MS &&
           file_read(note, 4 * KIB, why, IGNORED_ERROR);
}

/* Removes what this installation has made, before an upgrade too. A sandbox that runs keeps its file open. */
static bool remove_earlier(const struct copy *copy, struct error *err)
{
    OWNED_MEMORY char *folder = image_store_path(copy->config, "roots", copy->id);
    OWNED(strings) struct strings names = {0};
    const size_t shared_size = (size_t)(strrchr(copy->path, '-') - copy->path);
    if (!folder_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(folder, names.items[i]);
        if (strncmp(path, copy->path, shared_size) == 0 && !remove_tree(path, err))
            return false;
    }
    return true;
}

static bool check_room(const struct copy *copy, struct error *err)
{
    OWNED(json) json_t *facts = catalog_root_facts(copy->config, copy->id, err);
    const int64_t size_bytes = json_integer_at(facts, "size_bytes", 0);
    /* That size counts 1 KiB for each file, where the copy may take 4. */
    const int64_t needed_bytes = 4 * size_bytes + SPARE_BYTES;
    struct statvfs disk;
    if (statvfs(copy->root, &disk) == 0 && disk.f_blocks && (int64_t)(disk.f_bavail * disk.f_frsize) < needed_bytes)
        return error_set(err, "the disk has less than %s free", size_text(needed_bytes).text);
    if (size_bytes > GIB)
        progress_say(&copy->progress, "copying an image of %s for quicker starts, once", size_text(size_bytes).text);
    return facts;
}

static bool run_mkfs(const struct copy *copy, const char *mkfs, const char *file, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(strings) struct strings env = {0};
    /* gVisor reads no extended attributes, and cannot map a file whose tail is inline. A mkfs.erofs that refuses
     * --preserve-mtime would lose the times, and with them Python's compiled modules. */
    strings_add_all(&argv, mkfs, "--quiet", "-x-1", "-Enoinline_data", "--preserve-mtime");
    if (rootless_is_needed()) /* as the gofer shows our files from its user namespace */
        strings_add(&argv, "--all-root");
    strings_add_all(&argv, file, copy->root);
    strings_add(&env, "LC_ALL=C");

    OWNED_MEMORY char *place = xasprintf("%s" IMAGE_GUEST_PATH, copy->root);
    OWNED_FD int log = file_anonymous(copy->config->tmp_folder, err);
    OWNED(process) struct process process = {0};
    const struct process_plan plan = {&argv, &env, (int[]){-1, log, log}, 3, .dies_with_thread = true};
    if (log < 0 || !namespace_start_with_bind(plan, copy->guest, place, &process, err))
        return false;
    struct pollfd watched[] = {{process.fd, POLLIN, 0}, {*copy->progress.stop_fd, POLLIN, 0}};
    TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1));
    if (!progress_continues(&copy->progress, err) || !process_wait(&process, NEVER_MS))
        return false;
    char said[256] = "";
    if (process.wait_status != 0 && pread(log, said, sizeof(said) - 1, 0) >= 0)
        return error_set(err, MKFS " failed, as it does before erofs-utils 1.5 (%.*s)", (int)strcspn(said, "\n"), said);
    OWNED_FD int fd = open(file, O_RDONLY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || error_errno(err, "cannot write %s", file);
}

/* The guest sets itself up, finds its channel closed, and exits with 0. A runsc that passed over the annotations would
 * find only the empty file that stands for the guest in the folder. */
static bool try_out(const struct copy *copy, const char *folder, const char *file, struct error *err)
{
    OWNED(strings) struct strings argv = {0};
    OWNED(process_result) struct process_result result = {0};
    char name[] = "sb-trial-0123456789ab";
    random_hex(strrchr(name, '-') + 1, 12);
    if (!runsc_begin_command(copy->config, folder, &argv, err) || !bundle_write_trial(folder, copy->root, file, err))
        return false;
    strings_add_all(&argv, RUNSC_WITHOUT_GOFER, "run", "--bundle", folder, name);
    const bool ran = process_run(&argv, NULL, NULL, 2 * MINUTE_MS, &result, err);
    runsc_remove_traces(folder, name);
    const char *said = buffer_text(&result.err);
    return ran &&
           (result.exit_code == 0 || error_set(err, "this runsc cannot start from it (exit code %d: %.*s)",
                                               result.exit_code, (int)min64((int64_t)strcspn(said, "\n"), 200), said));
}

/* It is made in a draft, which is swept if we die, and is not used before it has its seal. */
static bool make(const struct copy *copy, const char *mkfs, struct error *err)
{
    OWNED_MEMORY char *runsc = runsc_find(err);
    OWNED(draft) struct draft draft = DRAFT_NONE;
    if (!runsc || !remove_earlier(copy, err))
        return false;
    if (runsc_lacks_compression_flag(runsc)) /* which is older than EROFS; this spares making a copy to find out */
        return error_set(err, "this runsc is from before 2024");
    if (!check_room(copy, err) || !image_store_check_root(copy->config, copy->id, &copy->progress, err) ||
        !draft_begin(copy->config, &draft, err))
        return false;
    OWNED_MEMORY char *file = path_join(draft.folder, "erofs");
    if (!run_mkfs(copy, mkfs, file, err) || !try_out(copy, draft.folder, file, err))
        return false;
    if (rename(file, copy->path) < 0)
        return error_errno(err, "cannot move %s", file);
    return seal_make(copy->path, &copy->progress, err);
}

/* For a copy that is missing, or that has been touched since it was last checked. */
static bool mend(const struct copy *copy, struct error *err)
{
    OWNED(buffer) struct buffer refusal = {0};
    OWNED_MEMORY char *mkfs = program_find(MKFS);
    OWNED_FD int turn = open(copy->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!mkfs || turn < 0 || flock(turn, LOCK_EX | LOCK_NB) != 0 || read_refusal(copy->path, &refusal))
        return true;
    enum seal_finding finding = SEAL_INTACT;
    if ((seal_is_current(copy->path) || seal_check(copy->path, &copy->progress, &finding, err)) &&
        (finding == SEAL_INTACT || make(copy, mkfs, err)))
        return true;
    if (err->code == CODE_DAMAGED)
        return false;
    OWNED_MEMORY char *note = xasprintf("%s" REFUSAL_SUFFIX, copy->path);
    if (progress_continues(&copy->progress, IGNORED_ERROR))
        file_write(note, err->message, strlen(err->message), 0600, IGNORED_ERROR);
    return true;
}

bool erofs_for(const struct sandbox *box, char **path, struct error *err)
{
    const struct config *config = box->worker->config;
    *path = NULL;
    if (!is_enabled(config) || !suits(box->profile))
        return true;
    OWNED_MEMORY char *guest = program_helper("sandbatch-guest", err);
    OWNED_MEMORY char *wanted = copy_path(config, box->image->id, guest);
    struct copy copy = {config, box->image->id, box->image->root, guest, wanted, box->worker->progress};
    copy.progress.stop_fd = &box->stop_fd;
    if (wanted && !seal_is_current(wanted) && !mend(&copy, err))
        return false;
    if (wanted && seal_is_current(wanted))
        *path = TAKE(wanted);
    return true;
}

void erofs_survey(const struct survey *question)
{
    OWNED(json) json_t *images = json_array();
    if (!is_enabled(question->config) || !catalog_list(question->config, images, IGNORED_ERROR) ||
        !json_array_size(images))
        return;
    OWNED_MEMORY char *mkfs = program_find(MKFS);
    OWNED_MEMORY char *guest = program_helper("sandbatch-guest", IGNORED_ERROR);
    if (!mkfs)
        question->found(question, NULL,
                        "imported images would start faster from an EROFS copy, and " MKFS " is missing; install "
                        "erofs-utils");
    for (size_t i = 0; mkfs && i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        OWNED_MEMORY char *path = copy_path(question->config, catalog_root_id(json_text_at(image, "digest")), guest);
        OWNED(buffer) struct buffer why = {0};
        if (!path || !read_refusal(path, &why))
            continue;
        OWNED_MEMORY char *problem = xasprintf("the image \"%s\" would start faster from an EROFS copy, but %s; mend "
                                               "that, and wait a day or delete %s" REFUSAL_SUFFIX,
                                               json_text_at(image, "name"), buffer_text(&why), path);
        question->found(question, NULL, problem);
    }
}
