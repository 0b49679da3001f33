#include "batch/cli/actor.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/queue/queue.h"

char *actor_name(void)
{
    char room[4096];
    struct passwd entry, *found = NULL;
    if (getpwuid_r(getuid(), &entry, room, sizeof(room), &found) != 0 || !found)
        return xasprintf("uid %u", (unsigned)getuid());
    const char *sudo_user = getenv("SUDO_USER");
    if (sudo_user && *sudo_user && !same_text(sudo_user, found->pw_name))
        return xasprintf("%s (sudo from %s)", found->pw_name, sudo_user);
    return xstrdup(found->pw_name);
}

bool actor_review(struct invocation *call, bool approved, struct error *err)
{
    OWNED(ids) struct ids ids = {0};
    if (!invocation_ids(call, &ids, err))
        return false;
    ids_sort(&ids);
    OWNED_MEMORY char *who = actor_name();
    return store_review(call->store, &ids, approved, who, flag_text(call, "reason"), err);
}
