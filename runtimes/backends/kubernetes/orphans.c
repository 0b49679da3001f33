#include "runtimes/backends/kubernetes/orphans.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/kubernetes/kubectl.h"
#include "runtimes/backends/kubernetes/pod_spec.h"
#include "runtimes/sandbox/owner.h"

#define ABANDONED_FILE "abandoned"
/* In the owner's folder. It was last written at the last sweep. */
#define STAMP_FILE "kubernetes-swept"
#define DELETING_FILE "kubernetes-condemned"
#define INTERVAL_MS MINUTE_MS

struct search {
    const struct worker_context *worker;
    struct strings orphans;
};

void orphans_mark_abandoned(const char *folder)
{
    OWNED_MEMORY char *path = path_join(folder, ABANDONED_FILE);
    file_write(path, "", 0, 0600, IGNORED_ERROR);
}

static char *store_selector(const struct worker_context *worker)
{
    return xasprintf("--selector=" LABEL_STORE "=%s," LABEL_HOME "=%s", worker->store_id, pod_home_label(worker).hex);
}

bool orphans_delete_if_owner_dead(const struct worker_context *worker, const struct cluster *cluster,
                                  const char *folder, int64_t *waited_ms, struct error *err)
{
    OWNED_MEMORY char *parent = xstrndup(folder, (size_t)(strrchr(folder, '/') - folder));
    bool own = same_text(basename(parent), worker->owner);
    OWNED_MEMORY char *mark = own ? path_join(folder, ABANDONED_FILE) : path_join(parent, DELETING_FILE);
    struct stat about;
    bool marked = stat(mark, &about) == 0;
    *waited_ms = marked ? max64(clock_now_ms() - about.st_mtime * SECOND_MS, 0) : 0;
    if (marked || own)
        return true;

    OWNED_MEMORY char *of_store = store_selector(worker);
    OWNED_MEMORY char *selector = xasprintf("%s," LABEL_OWNER "=%s", of_store, basename(parent));
    const char *const arguments[] = {"delete", "pods", selector, "--wait=false", "--ignore-not-found", NULL};
    if (kubectl_ask(cluster, arguments, -1, NULL, NULL, err) != ANSWER_OK)
        return error_wrap(err, "cannot delete its pods");
    return file_write(mark, "", 0, 0600, err);
}

static bool sweep_is_due(const struct worker_context *worker)
{
    OWNED_MEMORY char *path = path_join(worker->folder, STAMP_FILE);
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct stat about;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) != 0 || fstat(fd, &about) != 0)
        return false;
    const bool due = !about.st_size || clock_now_ms() - about.st_mtime * SECOND_MS >= INTERVAL_MS;
    return due && write_all(fd, "\n", 1);
}

/* A line is OWNER/POD. A pod's folder is made before the pod, and removed after it. */
static bool take_pod(void *context, const char *line)
{
    struct search *search = context;
    const char *slash = strchr(line, '/');
    if (!slash || !path_is_plain(line))
        return false;
    OWNED_MEMORY char *owner = xstrndup(line, (size_t)(slash - line));
    OWNED_MEMORY char *parent = owner_folder(search->worker->config->home, owner);
    OWNED_MEMORY char *folder = xasprintf("%s/kubernetes@%s", parent, slash + 1);
    OWNED_MEMORY char *mark = path_join(folder, ABANDONED_FILE);
    if (!file_exists(folder) || file_exists(mark))
        strings_add(&search->orphans, slash + 1);
    return false;
}

void orphans_sweep_if_due(const struct worker_context *worker, const struct cluster *cluster, int stop_fd)
{
    if (!sweep_is_due(worker))
        return;
    OWNED_MEMORY char *selector = store_selector(worker);
    static const char format[] =
        "--output=jsonpath={range .items[*]}{.metadata.labels." LABEL_OWNER "}/{.metadata.name}{\"\\n\"}{end}";
    struct search search = {.worker = worker};
    kubectl_ask(cluster, (const char *const[]){"get", "pods", selector, format, NULL}, stop_fd, take_pod, &search,
                IGNORED_ERROR);

    OWNED(strings) struct strings deletion = {0};
    strings_add_all(&deletion, "delete", "pods", "--wait=false", "--ignore-not-found");
    strings_extend(&deletion, (const char *const *)search.orphans.items);
    if (search.orphans.count)
        kubectl_ask(cluster, (const char *const *)deletion.items, stop_fd, NULL, NULL, IGNORED_ERROR);
    strings_cleanup(&search.orphans);
}
