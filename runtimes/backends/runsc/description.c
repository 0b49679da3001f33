#include "jobs/policy/runtime.h"

static const struct field fields[] = {
    FIELD("platform", ONE_OF("systrap", "ptrace", "kvm"), "gVisor's platform; default: runsc's own"),
    FIELD("erofs", &shape_boolean, "Start imported images from an EROFS copy; default: true"),
    {0},
};

const struct shape runtime_runsc_settings = {.kind = SHAPE_RECORD, .fields = fields};
const struct runtime runtime_runsc = {.files_on_disk = true, .traces = true};
