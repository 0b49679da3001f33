#include "runtimes/gateway/confine.h"

#include <errno.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "jobs/base/capabilities.h"
#include "jobs/base/embedded.h"
#include "jobs/base/files.h"
#include "runtimes/seccomp/seccomp.h"

EMBEDDED(gateway_calls_json)

enum { NOBODY = 65534 };

/* A container may give root no right to change its ids (EPERM), or have no other user (EINVAL). */
static bool changed_or_cannot(int result)
{
    return result == 0 || errno == EPERM || errno == EINVAL;
}

static bool leave_root(struct error *err)
{
    if (geteuid() != 0)
        return true;
    return (changed_or_cannot(setgroups(0, NULL)) && changed_or_cannot(setresgid(NOBODY, NOBODY, NOBODY)) &&
            changed_or_cannot(setresuid(NOBODY, NOBODY, NOBODY))) ||
           error_errno(err, "the gateway cannot become the user nobody");
}

bool gateway_confine(struct error *err)
{
    /* A connection takes several descriptors and a thread, and a limit on threads binds anyone but root. */
    raise_soft_limit(RLIMIT_NOFILE);
    raise_soft_limit(RLIMIT_NPROC);
    if (!leave_root(err) || !(capabilities_drop_held() || error_errno(err, "the gateway cannot drop its capabilities")))
        return false;
    prctl(PR_SET_DUMPABLE, 0); /* again, as a change of user resets it */
    return seccomp_install(embedded_gateway_calls_json, err) || error_wrap(err, "confining the gateway");
}
