#include "jobs/policy/runtime.h"

static const struct field fields[] = {{0}};

const struct shape runtime_docker_settings = {.kind = SHAPE_RECORD, .fields = fields};
const struct runtime runtime_docker = {.remote = false};
