#include "runtimes/guest/defaults.h"

#include <string.h>

#include "jobs/base/embedded.h"
#include "jobs/base/files.h"

EMBEDDED(sitecustomize_py)
EMBEDDED(live_stdout_py)

void defaults_write(void)
{
    static const char *const files[][2] = {
        {DEFAULTS_FOLDER "/sitecustomize.py", embedded_sitecustomize_py},
        {DEFAULTS_FOLDER "/live_stdout.py", embedded_live_stdout_py},
        {DEFAULTS_GIT_CONFIG, "[user]\nname = sandbox\nemail = sandbox@localhost\n[include]\npath = /etc/gitconfig\n"},
    };
    bool written = make_folders(DEFAULTS_FOLDER, 0755, IGNORED_ERROR);
    for (size_t i = 0; i < COUNT_OF(files) && written; i++)
        written = file_write(files[i][0], files[i][1], strlen(files[i][1]), 0644, IGNORED_ERROR);
    if (!written)
        remove_tree(DEFAULTS_FOLDER, IGNORED_ERROR);
}
