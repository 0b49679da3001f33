/* Logins for private package indexes. A set-up whose index lies below the URL of one of the policy's services reaches
 * it through that service, for reading only. So the gateway adds the login, and no installer ever sees it. */
#pragma once

#include "jobs/policy/policy.h"

/* Gives the services that a set-up gets, as a policy's `services` has them: those whose URL is in `text`. */
json_t *index_services(const struct policy *policy, const char *text);
/* Appends a call of install.sh's use_service for each. The script's arguments must be the files to change. */
void index_services_use(json_t *services, struct buffer *script);
