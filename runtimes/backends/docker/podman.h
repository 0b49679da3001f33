/* Podman, where it stands in for the docker command. */
#pragma once

#include "jobs/base/json.h"

/* What `podman info` printed, in the keys of `docker info`, and with "Podman": true. NULL if it is not Podman's. */
json_t *podman_info_as_docker(const json_t *info);
