/* Reads a package.json, to find the files that `npm install` needs beside it: its lock file and .npmrc, its local
 * dependencies, its workspaces, and what its own scripts, such as `prepare`, work on. */
#pragma once

#include "jobs/manifest/setup_files.h"

struct npm_project {
    char *folder; /* in the sandbox, with a / at its end; NULL when the set-up has no package.json */
    bool locked;
    bool has_workspaces;
    bool runs_scripts;        /* it or a workspace has a script that npm runs when it installs */
    struct buffer npmrc;      /* without logins */
    struct strings installed; /* its node_modules folders on the host, which the set-up must not get */
};

/* `path` is that of package.json. */
MUST_CHECK bool npm_project_read(struct npm_project *project, struct setup_files *files, const char *path,
                                 struct error *err);
void npm_project_cleanup(struct npm_project *project);
