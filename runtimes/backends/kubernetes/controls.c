#include "runtimes/backends/kubernetes/controls.h"

#include <string.h>

#include "jobs/base/clock.h"
#include "runtimes/backends/kubernetes/cluster.h"
#include "runtimes/backends/kubernetes/pod_spec.h"
#include "runtimes/channel/cipher.h"
#include "runtimes/guest/pod.h"
#include "runtimes/sandbox/profile.h"

/* Each is a key of `enforced`, a field of the guest's answer, and a name for accept_gaps. */
static const struct {
    const char *name;
    const char *cost;
} controls[] = {
    {"disk", "a writable folder, such as a VOLUME of the image, can hold more than limits.disk"},
    {"network", "only a NetworkPolicy, if the cluster enforces any, keeps the job's sockets from the network"},
    {"noexec", "the job can run machine code from the files that it writes"},
    {"pids", "only the memory limit and the kubelet's podPidsLimit bound the job's processes"},
};

static void queue_requirements(const struct profile *profile, const char *key, struct channel *channel)
{
    OWNED(buffer) struct buffer fields = {0};
    fields_add(&fields, "key", "%s", key);
    profile_describe_writable(profile, &fields);
    for (size_t i = 0; i < profile->mount_count; i++)
        if (profile->mounts[i].is_input)
            fields_add(&fields, "input", POD_INPUT_FORMAT " %s", i, profile->mounts[i].target);
    fields_add(&fields, "root", "%d", profile->root);
    fields_add(&fields, "ip_sockets", "%d", profile->ip_sockets);
    channel_send(channel, FRAME_POD, 0, fields.data, fields.size);
}

bool controls_ask_guest(struct sandbox *box, struct buffer *answer, struct error *err)
{
    char key[CIPHER_KEY_DIGITS + 1];
    random_hex(key, CIPHER_KEY_DIGITS);
    memory_cleanup(&box->cipher);
    box->cipher = cipher_new(key);
    OWNED(channel)
    struct channel channel = {.in_fd = box->channel_fd, .out_fd = box->channel_fd, .reading_cipher = box->cipher};
    queue_requirements(box->profile, key, &channel);

    struct frame frame;
    if (!channel_await(&channel, box->stop_fd, clock_steady_ms() + box->boot_limit_ms, &frame, err)) {
        if (channel.closed)
            return error_transient(err, "the pod ended before the guest answered");
        return error_wrap(err, "waiting for the guest of kubernetes.guest_image");
    }
    if (frame.type == FRAME_FAULT)
        return error_set(err, "the guest cannot run in this pod: %.*s", (int)min64((int64_t)frame.size, 500),
                         frame.payload);
    if (frame.type != FRAME_POD)
        return error_set(err, "the pod sent something other than the guest's answer; build kubernetes.guest_image from "
                              "this version of sandbatch");
    return sink_to_buffer(answer, frame.payload, frame.size, err);
}

static bool check_gaps(struct sandbox *box, const struct buffer *answer, struct error *err)
{
    OWNED(strings) struct strings accepted = {0};
    OWNED(strings) struct strings gaps = {0};
    OWNED(strings) struct strings costs = {0};
    json_to_strings(json_object_get(cluster_settings(box->worker), "accept_gaps"), &accepted);
    for (size_t i = 0; i < COUNT_OF(controls); i++) {
        const char *name = controls[i].name, *mechanism = fields_text(answer, name);
        if (same_text(name, "noexec") && profile_is_executable(box->profile))
            continue;
        if (mechanism) {
            sandbox_enforces(box, name, "%.100s", mechanism);
        } else if (!strings_contain(&accepted, name)) {
            strings_add(&gaps, name);
            strings_addf(&costs, "without %s, %s", name, controls[i].cost);
        }
    }
    if (!gaps.count)
        return true;
    OWNED_MEMORY char *names = strings_join(&gaps, ", ");
    OWNED_MEMORY char *consequences = strings_join(&costs, "; ");
    return error_set(err,
                     "a pod on this cluster cannot hold these controls: %s (%s). Use a gVisor RuntimeClass, or accept "
                     "that by adding [%s] to kubernetes.accept_gaps in config.yaml",
                     names, consequences, names);
}

/* The guest's environment is the image's, with what the cluster and the runtime add. */
static void take_image_environment(struct sandbox *box, const struct buffer *answer)
{
    OWNED(strings) struct strings env = {0};
    fields_list(answer, "env", &env);
    for (size_t i = 0; i < env.count; i++) {
        const char *variable = env.items[i];
        if (strchr(variable, '=') && !starts_with(variable, "KUBERNETES_") && !starts_with(variable, "HOSTNAME="))
            strings_add(&box->runtime_env, variable);
    }
}

bool controls_check(struct sandbox *box, const struct buffer *answer, struct error *err)
{
    const char *class = pod_runtime_class(box->worker);
    bool gvisor = fields_number(answer, "gvisor", 0);
    if (same_text(class, GVISOR_CLASS) && !gvisor)
        return error_set(err,
                         "the RuntimeClass \"" GVISOR_CLASS "\" did not run the pod in gVisor; correct its handler, "
                         "or set kubernetes.runtime_class in config.yaml");
    if (profile_has_overlay(box->profile) && !gvisor)
        return error_set(err, OVERLAY_NEEDS_GVISOR);
    if (!check_gaps(box, answer, err))
        return false;

    box->duties = (struct guest_duties){.limit_processes = fields_text(answer, "pids"), .show_only_own_cpus = gvisor};
    for (const struct mount *mount = box->profile->mounts; mount < box->profile->mounts + box->profile->mount_count;
         mount++)
        box->duties.forbid_unix_sockets |= mount->is_input && !gvisor;
    take_image_environment(box, answer);
    if (gvisor)
        sandbox_enforces(box, "kernel", "gVisor");
    else if (class)
        sandbox_enforces(box, "kernel", "whatever the RuntimeClass \"%s\" gives", class);
    else
        sandbox_enforces(box, "kernel", "the node's, in namespaces");
    if (fields_text(answer, "execve"))
        sandbox_enforces(box, "execve", "%.100s", fields_text(answer, "execve"));
    sandbox_enforces(box, "memory", "the pod's limit");
    sandbox_enforces(box, "cpus", "the pod's limit");
    sandbox_enforces(box, "node_logs", "encrypted by the guest");
    return true;
}
