#include "runtimes/backends/kubernetes/setup_upload.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/kubernetes/status.h"
#include "runtimes/images/folder_tar.h"

enum answer setup_upload(const struct sandbox *box, const struct cluster *cluster, int64_t deadline_ms,
                         struct error *err)
{
    OWNED_FD int tar = file_anonymous(box->folder, err);
    OWNED_FD int log = tar < 0 ? -1 : file_anonymous(box->folder, err);
    OWNED(strings) struct strings argv = {0};
    OWNED(process) struct process kubectl = {0};
    cluster_command(cluster, &argv);
    strings_add_all(&argv, "attach", "--stdin", "--quiet", "--container", INSTALL_CONTAINER, box->name);
    const struct process_plan plan = {.argv = &argv, .env = &cluster->env, .fds = (int[]){tar, -1, log}, .fd_count = 3};
    if (log < 0 || !folder_tar(box->profile->setup->root, true, sink_to_fd, &tar, err))
        return ANSWER_REFUSED;
    lseek(tar, 0, SEEK_SET);
    if (!process_start(&plan, &kubectl, err))
        return ANSWER_REFUSED;

    struct pollfd watched[] = {{kubectl.fd, POLLIN, 0}, {box->stop_fd, POLLIN, 0}};
    TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), clock_poll_timeout(deadline_ms)));
    if (!process_wait(&kubectl, 0))
        return kubectl_give_up(watched[1].revents ? ANSWER_CANCELLED : ANSWER_LATE, err);
    char said[1024] = "";
    if (!kubectl.wait_status || pread(log, said, sizeof(said) - 1, 0) < 0)
        return ANSWER_OK;
    return kubectl_allow_for_restart(kubectl_explain(said, err), err);
}
