/* sandbatch-gateway. Its standard input is its channel: see gateway.h. */
#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtimes/gateway/gateway.h"

/* A connection takes several descriptors; and a core file would hold the credentials. */
static void set_limits(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    prctl(PR_SET_DUMPABLE, 0);
}

int main(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0 || !S_ISSOCK(input.st_mode)) {
        fputs("sandbatch-gateway is started by sandbatch, for jobs with network access\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    set_limits();
    bool served = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && gateway_run(STDIN_FILENO);
    _exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}
