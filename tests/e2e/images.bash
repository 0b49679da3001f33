# For tests that make images, or need the Docker daemon and the registry that tests/run.sh starts.

layout() { "$ROOT/tests/hosts/images_layout.py" "$@"; }

# tiny_root FOLDER: a root with a shell and a few tools, taken from this machine.
tiny_root() {
    local tool
    mkdir -p "$1/bin"
    for tool in sh cat ls sleep; do
        cp "/bin/$tool" "$1/bin/"
        ldd "/bin/$tool" | grep -o '/[^ ]*' | xargs cp --parents --target-directory "$1"
    done
}

# tiny_tar FILE
tiny_tar() { tiny_root "$1.d" && tar -C "$1.d" -cf "$1" .; }

# Without these, the docker and skopeo commands would turn to the machine's own daemon and to Docker Hub.
need_daemon() { [[ ${DOCKER_HOST-} == unix:///tmp/sandbatch-docker-* ]] || fail "start tests/hosts/docker.sh first"; }
need_registry() { [ -n "${TEST_REGISTRY-}" ] || fail "start tests/hosts/registry.sh first"; }
