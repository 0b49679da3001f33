/* sandbatch-gateway. Its standard input is its channel: see gateway.h. */
#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtimes/gateway/gateway.h"

int main(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0 || !S_ISSOCK(input.st_mode)) {
        fputs("sandbatch-gateway is started by sandbatch, for jobs with network access\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_DUMPABLE, 0); /* a core file would hold the credentials */
    bool served = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK && gateway_run(STDIN_FILENO);
    _exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}
