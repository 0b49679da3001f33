#include "jobs/policy/runtime.h"

static const struct field toleration_fields[] = {
    FIELD("key", &shape_text, "The taint's key"),
    FIELD("operator", ONE_OF("Equal", "Exists"), "How the value is compared"),
    FIELD("value", &shape_text, "The taint's value"),
    FIELD("effect", ONE_OF("NoSchedule", "PreferNoSchedule", "NoExecute"), "The taint's effect"),
    FIELD("tolerationSeconds", SHAPE(.kind = SHAPE_INTEGER), "How long NoExecute is tolerated"),
    {0},
};

static const struct field fields[] = {
    FIELD("context", &shape_word, "The kubeconfig context; default: the current one"),
    FIELD("namespace", &shape_word, "Where pods are made; default: sandbatch"),
    FIELD("runtime_class", &shape_word, "The pods' RuntimeClass, or none; default: gvisor"),
    FIELD("guest_image", &shape_word, "The image that carries sandbatch-guest"),
    FIELD("node_selector", SHAPE(.kind = SHAPE_MAP, .item = &shape_text), "Labels that a node must have"),
    FIELD("tolerations", LIST_OF(RECORD_OF(toleration_fields)), "Taints that pods tolerate"),
    FIELD("start_timeout", &shape_duration, "How long a pod may wait for quota, a node and its images; default: 5m"),
    FIELD("outage_timeout", &shape_duration, "How long an attempt waits for an API that is away; default: 1h"),
    FIELD("accept_gaps", LIST_OF(ONE_OF("disk", "network", "noexec", "pids")),
          "Controls that a pod cannot hold, accepted by name"),
    {0},
};

const struct shape runtime_kubernetes_settings = {.kind = SHAPE_RECORD, .fields = fields};
const struct runtime runtime_kubernetes = {.remote = true};
