#include "runtimes/backends/kubernetes/pod_spec.h"

#include <inttypes.h>
#include <string.h>

#include "jobs/base/clock.h"
#include "jobs/base/embedded.h"
#include "jobs/base/units.h"
#include "jobs/manifest/mounts.h"
#include "jobs/manifest/spec.h"
#include "runtimes/backends/kubernetes/cluster.h"
#include "runtimes/backends/kubernetes/status.h"
#include "runtimes/guest/pod.h"
#include "runtimes/images/reference.h"
#include "runtimes/sandbox/profile.h"

/* What is the same in every pod. Its `env` blanks the API's own variables, which enableServiceLinks leaves in. */
EMBEDDED(pod_parts_json)

#define DEFAULT_GUEST_IMAGE "localhost/sandbatch-guest:" SANDBATCH_VERSION
#define DEFAULT_START_TIMEOUT_MS (5 * MINUTE_MS)
#define GUEST_VOLUME_BYTES (8 * MIB)
/* The kubelet evicts a pod whose volume holds more than its limit, and a tmpfs rounds its size up to a page. */
#define LARGEST_PAGE_BYTES (64 * KIB)

const char *pod_runtime_class(const struct worker_context *worker)
{
    const char *name = json_text_at(cluster_settings(worker), "runtime_class");
    return !name ? GVISOR_CLASS : same_text(name, "none") ? NULL : name;
}

int64_t pod_start_timeout_ms(const struct worker_context *worker)
{
    return json_integer_at(cluster_settings(worker), "start_timeout", DEFAULT_START_TIMEOUT_MS);
}

struct digest pod_home_label(const struct worker_context *worker)
{
    struct digest digest = digest_of(worker->config->home, strlen(worker->config->home));
    digest.hex[16] = '\0';
    return digest;
}

static json_t *quantity(int64_t amount, const char *unit)
{
    return json_sprintf("%" PRId64 "%s", amount, unit);
}

static json_t *container(const json_t *parts, const struct profile *profile, json_t *own)
{
    OWNED(json)
    json_t *amounts =
        json_pack("{so so}", "memory", quantity(profile->memory_bytes, ""), "cpu", quantity(profile->cpu_millis, "m"));
    json_object_update(own, json_object_get(parts, "container"));
    json_object_set_new(own, "resources", json_pack("{sO sO}", "requests", amounts, "limits", amounts));
    return own;
}

static void add_volume(json_t *volumes, json_t *mounts, const char *name, const char *path, int64_t bytes)
{
    int64_t pages = (bytes + LARGEST_PAGE_BYTES - 1) / LARGEST_PAGE_BYTES;
    json_array_append_new(volumes, json_pack("{ss s{ss so}}", "name", name, "emptyDir", "medium", "Memory", "sizeLimit",
                                             quantity(pages * LARGEST_PAGE_BYTES, "")));
    json_array_append_new(mounts, json_pack("{ss ss}", "name", name, "mountPath", path));
}

/* A claim is one volume, however many inputs it holds. */
static void add_claim(json_t *volumes, json_t *mounts, const struct profile *profile, size_t index)
{
    const char *below = "", *claim = mount_volume_claim(profile->policy, profile->mounts[index].source, &below);
    OWNED_MEMORY char *name = xasprintf("claim-%.16s", digest_of(claim, strlen(claim)).hex);
    OWNED_MEMORY char *path = xasprintf(POD_INPUT_FORMAT, index);
    json_array_append_new(mounts, json_pack("{ss ss sb ss*}", "name", name, "mountPath", path, "readOnly", true,
                                            "subPath", *below ? below : NULL));
    for (size_t i = 0; i < json_array_size(volumes); i++)
        if (same_text(json_text_at(json_array_get(volumes, i), "name"), name))
            return;
    json_array_append_new(volumes, json_pack("{ss s{ss sb}}", "name", name, "persistentVolumeClaim", "claimName", claim,
                                             "readOnly", true));
}

/* The guest mounts an overlay and makes a network namespace, and then drops what a job must not have. These
 * capabilities exist only inside gVisor. */
static void start_as_root(json_t *job)
{
#define AS_TEXT(name) , #name
    OWNED(strings) struct strings names = {0};
    strings_add_all(&names, "SYS_ADMIN", "NET_ADMIN" ROOT_CAPABILITIES(AS_TEXT));
    json_object_set_new(job, "securityContext",
                        json_pack("{si si sb sb s{s[s] so}}", "runAsUser", 0, "runAsGroup", 0, "runAsNonRoot", false,
                                  "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL", "add",
                                  json_from_strings(&names)));
}

static void add_containers(json_t *spec, const json_t *parts, const struct sandbox *box, const char *image)
{
    const struct profile *profile = box->profile;
    json_t *volumes = json_array(), *mounts = json_array();
    add_volume(volumes, mounts, "guest", POD_FOLDER, GUEST_VOLUME_BYTES);
    json_t *install_mounts = json_deep_copy(mounts);
    json_object_set_new(json_array_get(mounts, 0), "readOnly", json_true());
    for (size_t i = 0; i < profile->mount_count; i++) {
        OWNED_MEMORY char *name = xasprintf("mount-%zu", i);
        const struct mount *mount = &profile->mounts[i];
        if (!mount->source)
            add_volume(volumes, mounts, name, mount->target, mount->size_bytes);
        else if (mount->is_input)
            add_claim(volumes, mounts, profile, i);
        else
            json_array_append_new(
                mounts, json_pack("{ss ss sb ss*}", "name", "setup", "mountPath", mount->target, "readOnly", true,
                                  "subPath", same_text(mount->target, SETUP_FOLDER) ? NULL : basename(mount->source)));
    }

    const char *guest_image = json_text_at(cluster_settings(box->worker), "guest_image");
    json_t *install =
        json_pack("{ss ss s[ss] so ss}", "name", INSTALL_CONTAINER, "image",
                  guest_image ? guest_image : DEFAULT_GUEST_IMAGE, "command", "/sandbatch-guest", POD_INSTALL_ARGUMENT,
                  "volumeMounts", install_mounts, "terminationMessagePolicy", "FallbackToLogsOnError");
    if (profile->setup) { /* on the node's disk, and writable only by the init container, which we attach to */
        json_array_append_new(volumes, json_pack("{ss s{}}", "name", "setup", "emptyDir"));
        json_array_append_new(install_mounts, json_pack("{ss ss}", "name", "setup", "mountPath", SETUP_FOLDER));
        json_array_append_new(json_object_get(install, "command"), json_string(SETUP_FOLDER));
        json_object_set_new(install, "stdin", json_true());
        json_object_set_new(install, "stdinOnce", json_true());
    }
    /* With stdinOnce, the guest's stdin ends when we detach or die, and so does the guest. */
    json_t *job = json_pack("{ss ss s[ss] so ss sb sb}", "name", JOB_CONTAINER, "image", image, "command", POD_GUEST,
                            POD_RUN_ARGUMENT, "volumeMounts", mounts, "terminationMessagePath", POD_TERMINATION_PATH,
                            "stdin", true, "stdinOnce", true);
    json_object_set_new(spec, "volumes", volumes);
    json_object_set_new(spec, "initContainers", json_pack("[o]", container(parts, profile, install)));
    json_object_set_new(spec, "containers", json_pack("[o]", container(parts, profile, job)));
    if (profile_has_overlay(profile))
        start_as_root(job);
}

static void add_placement(json_t *spec, const struct worker_context *worker)
{
    /* jansson sets nothing when it is given NULL. */
    json_object_set_new(spec, "runtimeClassName", json_string(pod_runtime_class(worker)));
    json_object_set_new(spec, "nodeSelector",
                        json_deep_copy(json_object_get(cluster_settings(worker), "node_selector")));
    json_object_set_new(spec, "tolerations", json_deep_copy(json_object_get(cluster_settings(worker), "tolerations")));
}

static char *permitted_image(const struct profile *profile, struct error *err)
{
    if (same_text(profile->image, IMAGE_HOST)) {
        error_invalid(err,
                      "the image \"" IMAGE_HOST "\" is this machine's /usr, which a pod cannot have; name an image "
                      "that the cluster can pull, such as python:3.12-slim");
        return NULL;
    }
    OWNED_MEMORY char *full = reference_full(profile->image, err);
    return full && reference_may_be_pulled(full, profile->policy, err) ? TAKE(full) : NULL;
}

static bool mounts_are_possible(const struct profile *profile, struct error *err)
{
    for (const struct mount *mount = profile->mounts; mount < profile->mounts + profile->mount_count; mount++) {
        const char *below;
        if (mount->source && !(mount->is_input ? mount_volume_claim(profile->policy, mount->source, &below) != NULL
                                               : profile_mount_is_setup(profile, mount)))
            return error_invalid(err, "%s is mounted from this machine, which a pod cannot reach; use another runtime",
                                 mount->target);
    }
    return true;
}

json_t *pod_spec(const struct sandbox *box, struct error *err)
{
    OWNED_MEMORY char *image = permitted_image(box->profile, err);
    if (image && profile_has_overlay(box->profile) && !pod_runtime_class(box->worker)) {
        error_invalid(err, OVERLAY_NEEDS_GVISOR);
        return NULL;
    }
    if (!image || !mounts_are_possible(box->profile, err))
        return NULL;
    const struct worker_context *worker = box->worker;
    OWNED(json) json_t *parts = json_loads(embedded_pod_parts_json, 0, NULL);
    json_t *spec = json_object_get(parts, "pod");
    /* Not for the whole pod: under gVisor, its pause process would count against the job's RLIMIT_NPROC. */
    json_t *security = json_object_get(json_object_get(parts, "container"), "securityContext");
    json_object_set_new(security, "runAsUser", json_integer(SANDBOX_UID));
    json_object_set_new(security, "runAsGroup", json_integer(SANDBOX_GID));
    int64_t deadline_s = (pod_start_timeout_ms(worker) + box->profile->lifetime_ms) / SECOND_MS;
    json_object_set_new(spec, "activeDeadlineSeconds", json_integer(min64(deadline_s, INT32_MAX)));
    add_containers(spec, parts, box, image);
    add_placement(spec, worker);

    json_t *labels = json_pack("{ss ss ss ss}", "app.kubernetes.io/managed-by", "sandbatch", LABEL_STORE,
                               worker->store_id, LABEL_HOME, pod_home_label(worker).hex, LABEL_OWNER, worker->owner);
    return json_pack("{ss ss s{ss so sO} sO}", "apiVersion", "v1", "kind", "Pod", "metadata", "name", box->name,
                     "labels", labels, "annotations", json_object_get(parts, "annotations"), "spec", spec);
}

/* One change would put a stranger on the job's loopback, another a credential in its files. */
static const char *changed_member(const json_t *sent, const json_t *admitted)
{
    static const char *const of_pod[] = {"runtimeClassName", "hostNetwork",           "hostPID",
                                         "hostIPC",          "shareProcessNamespace", "automountServiceAccountToken"};
    static const char *const of_job[] = {"command", "securityContext", "volumeMounts"};
    const json_t *jobs[] = {json_array_get(json_object_get(sent, "containers"), 0),
                            json_array_get(json_object_get(admitted, "containers"), 0)};
    static const char *const lists[] = {"containers", "initContainers"};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (json_array_size(json_object_get(admitted, lists[i])) != 1)
            return lists[i];
    for (size_t i = 0; i < COUNT_OF(of_pod); i++) {
        const json_t *ours = json_object_get(sent, of_pod[i]), *theirs = json_object_get(admitted, of_pod[i]);
        if (ours ? !json_equal(ours, theirs) : json_is_true(theirs))
            return of_pod[i];
    }
    for (size_t i = 0; i < COUNT_OF(of_job); i++) {
        json_t *ours = json_object_get(jobs[0], of_job[i]), *theirs = json_object_get(jobs[1], of_job[i]);
        /* The cluster may add to an object, as it does with defaults. */
        OWNED(json) json_t *merged = json_deep_copy(theirs);
        if (!json_equal(json_object_update(merged, ours) == 0 ? merged : ours, theirs))
            return of_job[i];
    }
    return NULL;
}

bool pod_spec_check_admitted(const json_t *sent, const json_t *admitted, struct error *err)
{
    const char *member = changed_member(json_object_get(sent, "spec"), json_object_get(admitted, "spec"));
    return !member || error_set(err,
                                "the cluster's admission changed the pod's %s, so it may be no sandbox; exempt the "
                                "namespace from the webhook that does so",
                                member);
}
