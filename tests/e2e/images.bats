#!/usr/bin/env bats
# Importing, pulling and removing images.
# shellcheck disable=SC2016,SC2154 # jobs' commands are quoted on purpose; bats's `run` sets $stderr

load helpers
load images

digest_of() { sb image ls --json | jq -r --arg name "$1" 'select(.name == $name).digest'; }
root_of() { echo "$SANDBATCH_HOME/images/roots/$(digest_of "$1" | cut -d: -f2)/root"; }
count_in() { find "$SANDBATCH_HOME/images/$1" -mindepth 1 -maxdepth 1 ! -name 'host-*' 2>/dev/null | wc -l; }
assert_no_image() { assert_equal "$(count_in names) $(count_in roots) $(count_in drafts)" "0 0 0"; }
push() { skopeo copy --quiet --dest-tls-verify=false "oci:$1" "docker://$TEST_REGISTRY/$2"; }

# describe FOLDER: each file's type, mode, link count and content.
describe() {
    (cd "$1" && find . -type d -printf '%p d %m\n' -o -type l -printf '%p -> %l\n' -o \
        -type f -printf '%p f %m %n ' -exec cat {} \; -printf '\n' | sort)
}

# refused TEXT ARGUMENT...: `image` exits with 2, says TEXT, and leaves nothing.
refused() {
    run --separate-stderr sb image "${@:2}"
    assert_status 2
    assert_contains "$stderr" "$1"
    assert_no_image
}

@test "a folder, a tar and a compressed tar on stdin each give an image that runs" {
    tiny_tar root.tar
    sb image import folder root.tar.d
    sb image import plain root.tar
    assert_equal "$(digest_of plain)" "sha256:$(sha256sum <root.tar | cut -d' ' -f1)"
    local compressor name
    for compressor in gzip zstd xz; do
        $compressor -1 <root.tar | sb image import "$compressor" -
        assert_equal "$(digest_of "$compressor")" "$(digest_of plain)"
    done
    for name in folder plain; do
        TEST_IMAGE=$name run sb_exec -- ls /bin
        assert_equal "$output" $'cat\nls\nsh\nsleep'
        assert_equal "$(last 'image, image_digest')" "$name|$(digest_of "$name")"
    done
}

@test "layers give the root that Docker shows, from every kind of archive" {
    need_daemon
    local tag=layers-$RANDOM$RANDOM:1 name container
    layout oci --tag "$tag" --docker-save \
        'd a; d a/gone; f a/gone/x; d a/opaque; f a/opaque/old; d a/opaque/sub; f a/opaque/sub/old; d a/tofile;
         f a/tofile/x; f a/todir; d a/real; f a/real/kept 1; l a/link real; d a/tolink; f a/tolink/x; f a/one 1;
         h a/two a/one; f a/deleted; d a/mode; f a/mode/kept; f a/again old' \
        'd a; f a/.wh.gone; d a/opaque; d a/opaque/sub; f a/opaque/sub/new; f a/opaque/.wh..wh..opq; f a/tofile 2;
         d a/todir; f a/todir/x; d a/link; f a/link/.wh..wh..opq; f a/link/own; l a/tolink real; f a/three 3;
         h a/four a/three; f a/.wh.deleted; f a/.wh.never; d a/mode 711; f a/.wh.again; f a/café é' \
        'd a; f a/again new 755'
    tar -C oci -cf new.tar .
    docker load --quiet <new.tar
    docker save "$tag" >saved.tar
    container=$(docker create "$tag" none)
    mkdir docker && docker export "$container" | tar -C docker -x a
    docker rm "$container" && docker rmi "$tag"
    skopeo copy --quiet oci:oci docker-archive:old.tar
    for name in oci new.tar saved.tar old.tar; do
        sb image import it "$name"
        diff <(describe docker/a) <(describe "$(root_of it)/a")
        assert_equal "$(stat -c %Y "$(root_of it)"/a/{one,real})" $'1000000000\n1000000000'
    done
    assert_equal "$(count_in roots)" 1
}

@test "an image's Env applies, below the job's own, and its entrypoint does not" {
    tiny_tar root.tar
    layout oci root.tar --config '{"Env": ["A=image", "B=image", "PATH=/bin"], "Entrypoint": ["/bin/false"]}'
    sb image import configured oci
    TEST_IMAGE=configured job <<<'{command: "echo $A $B $PATH", env: {B: job}}'
    assert_equal "$output" "image job /bin"
}

@test "links in layers lead nowhere outside the root" {
    mkdir -p outside/folder && echo kept >outside/file
    local out=$PWD/outside up=../../../../../../../../../../../.. before
    before=$(describe outside)
    layout oci "l abs $out; l rel $up$out; f abs/a; f rel/b; f $out/c; l onto $out/file; f onto new; l etc $out;
                l workspace $out; l home $out; l .sandbatch-guest $out/file; l w $out; l x $out; l y $out/folder" \
        'f abs/d; f w/.wh.file; f x/.wh..wh..opq; d y 700; f rel/folder/e'
    sb image import links oci
    assert_equal "$(describe outside)" "$before"
    assert_equal "$(stat -c %F "$(root_of links)"/{workspace,home,.sandbatch-guest})" \
        $'directory\ndirectory\nregular empty file'
    sb image rm links
    assert_equal "$(describe outside)" "$before"

    layout dots 'f ../escaped' && refused 'could lead outside' import bad dots
    layout hard "l abs $out; h mine abs/file" && refused 'not a file in the image' import bad hard
    layout whiteout 'd a; f a/.wh...' && refused 'names no file' import bad whiteout
    layout loop 'l a b; l b a; f a/x' && refused 'loop of links' import bad loop
    assert_equal "$(describe outside)" "$before"
}

@test "an import keeps modes and home folders, whatever the umask, and drops devices" {
    layout oci 'f suid x 6777; c device; f root/secret; f home/user/secret; d app 700 1000; f app/mine x 600 1000;
                f private x 600; d locked 0; f locked/file x 0'
    (umask 077 && sb image import modes oci)
    cd "$(root_of modes)"
    assert_equal "$(stat -c %a . suid app app/mine private etc etc/hosts | xargs)" "755 6777 700 600 600 755 644"
    assert_equal "$(find . -name device -o -name secret | sort | xargs)" "./home/user/secret ./root/secret"
}

@test "an ordinary user can import and remove an image with read-only folders" {
    local folder
    folder=$(mktemp -d)
    layout "$folder/oci" 'd a 555; f a/x 1 444; d a/b 0; f a/b/y' 'd a 555; f a/.wh.b; f a/x 2 444'
    cp "$SANDBATCH" "$folder/sandbatch"
    chown -R nobody "$folder"
    run setpriv --reuid nobody --regid nogroup --clear-groups env -C "$folder" SANDBATCH_HOME="$folder/home" sh -ec \
        './sandbatch image import mine oci >/dev/null 2>&1; cat home/images/roots/*/root/a/*
         ./sandbatch image rm mine; ls home/images/roots'
    rm -rf "$folder"
    assert_status 0
    assert_equal "$output" 2
}

@test "a truncated, damaged or missing archive is refused, and leaves no image" {
    tiny_tar root.tar
    head -c 100000 root.tar >cut.tar && refused truncated import bad cut.tar
    head -c 1024 root.tar >between.tar && refused truncated import bad between.tar
    gzip <root.tar | head -c 100000 >cut.tgz && refused truncated import bad cut.tgz
    seq 1000 >text && refused 'not a tar archive' import bad text
    : >empty && refused 'holds no files' import bad empty
    refused 'No such file' import bad absent
    refused 'holds the home folder' import bad "$BATS_TEST_TMPDIR"
    refused 'not an image name' import ../Bad root.tar
    refused 'built-in' import host root.tar
}

@test "a wrong digest anywhere is refused, and the image of that name stays as it was" {
    layout oci 'f first one' 'f second two'
    local blob
    for blob in oci/blobs/sha256/*; do
        cp "$blob" kept && echo >>"$blob"
        refused 'wrong digest' import it oci
        rm "$blob"
        refused 'is missing' import it oci
        mv kept "$blob"
    done
    refused 'wrong digest' import "it@sha256:$(printf %064d 0)" oci
    skopeo copy --quiet oci:oci docker-archive:old.tar
    sb image import it old.tar
    sed 's/two/owt/' old.tar >changed.tar
    run sb image import it changed.tar
    assert_contains "$output" 'layer 2: wrong digest'
    assert_equal "$(cat "$(root_of it)/second") $(count_in drafts)" "two 0"
}

@test "of several images the named one is taken, and of several platforms this one" {
    layout oci --tag one 'f which 1'
    layout oci --tag two --multi-platform 'f which 2'
    refused 'choose one with --pick (one, two)' import other oci
    layout foreign --architecture s390x 'f x' && refused 'is for linux/s390x' import other foreign
    sb image import one oci
    sb image import other oci --pick two
    assert_equal "$(cat "$(root_of one)/which" "$(root_of other)/which")" 12
}

@test "a signature that Docker lists beside an image is no second image" {
    local digest
    digest=$(layout oci 'f which image')
    layout oci 'f which signature'
    jq --arg digest "$digest" '.manifests[1].annotations = {"io.containerd.manifest.subject": $digest} |
        .manifests |= reverse' oci/index.json >index.json
    mv index.json oci/
    sb image import signed oci
    assert_equal "$(cat "$(root_of signed)/which")" image
}

@test "an official image is pulled on first use, once, though two jobs want it together" {
    need_registry
    tiny_tar root.tar
    local digest
    layout oci root.tar
    push oci library/tiny:1.0
    digest=$(skopeo inspect --tls-verify=false --format '{{.Digest}}' "docker://$TEST_REGISTRY/library/tiny:1.0")
    TEST_IMAGE=tiny:1.0 sb_exec -- sh -c 'echo one' >one.out 2>one.err &
    TEST_IMAGE=tiny:1.0 sb_exec -- sh -c 'echo two' >two.out 2>two.err
    wait $!
    assert_equal "$(cat one.out two.out)" $'one\ntwo'
    assert_equal "$(cat ./*.err | grep -c 'pulling docker.io/library/tiny:1.0')" 1
    assert_contains "$(cat ./*.err)" 'tiny:1.0: downloaded'
    assert_equal "$(sql 'SELECT DISTINCT image_digest FROM results')" "$digest"
    TEST_IMAGE=tiny@$digest sb_exec -- sh -c :
    assert_equal "$(count_in names) $(count_in roots)" "2 1"
}

@test "any other image is pulled only if the policy allows it" {
    need_registry
    tiny_tar root.tar
    layout oci root.tar
    push oci team/tool:1
    TEST_IMAGE=$TEST_REGISTRY/team/tool:1
    run sb_exec -- sh -c :
    assert_contains "$output" "may not pull $TEST_IMAGE"
    assert_equal "$(last 'status, reason_code')" "error|image_unavailable"
    assert_no_image
    policy tested $'extends: strict\nimages: ["'"$TEST_REGISTRY"'/team/*"]'
    sb_exec -- sh -c :
}

@test "a missing image is named, with the one that was probably meant" {
    need_registry
    refused 'no such image' pull absent:1
    layout oci 'f x' && sb image import analysis oci
    TEST_IMAGE=analysys run sb_exec -- true
    assert_status 125
    assert_contains "$output" 'did you mean "analysis"?'
}

@test "a registry that is down or serves a wrong blob leaves no image" {
    need_registry
    local blob
    layout oci "f x $RANDOM$RANDOM"
    push oci library/spoilt:1
    blob=$(skopeo inspect oci:oci | jq -r '.Layers[0][7:]')
    printf spoilt | dd of="$TEST_REGISTRY_DATA/docker/registry/v2/blobs/sha256/${blob:0:2}/$blob/data" \
        bs=1 seek=4 conv=notrunc
    refused 'wrong digest' pull spoilt:1

    eval "$("$ROOT/tests/hosts/registry.sh" start down)"
    "$ROOT/tests/hosts/registry.sh" stop down
    run sb image pull tiny:1.0
    assert_status 3
    assert_contains "$output" 'connection refused'
    assert_no_image
}

@test "the size limit holds for the download and for what it unpacks to" {
    need_registry
    echo 'max_image_size: 1M' >"$SANDBATCH_HOME/config.yaml"
    head -c 2M /dev/urandom >noise && tar -cf noise.tar noise
    layout large noise.tar && push large library/large:1
    refused 'larger than 1M; raise `max_image_size`' pull large:1
    layout bomb 'z zeros 2000000' && push bomb library/bomb:1
    refused 'unpacks to more than 1M; raise `max_image_size`' pull bomb:1
}

@test "imports of one image at once all succeed" {
    tiny_tar root.tar
    local pids=() pid
    for _ in 1 2 3 4; do
        sb image import same root.tar &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    assert_equal "$(count_in names) $(count_in roots) $(count_in drafts)" "1 1 0"
}

@test "gc removes what a killed import left" {
    tiny_tar root.tar
    mkfifo pipe
    start "$SANDBATCH" image import half pipe
    exec 7>pipe
    head -c 500000 root.tar >&7
    sb gc
    assert_equal "$(count_in drafts)" 1
    crash "$PID"
    exec 7>&-
    assert_equal "$(count_in names) $(count_in roots) $(count_in drafts)" "0 0 1"
    sb gc
    assert_no_image
}

@test "a running job keeps the files of a removed image until gc" {
    tiny_root root
    sb image import busy root
    start "$SANDBATCH" exec --image busy -- sh -c 'echo started; sleep 600' >out
    eventually grep -q started out
    sb image rm busy
    sb gc
    assert_equal "$(count_in names) $(count_in roots)" "0 1"
    stop "$PID"
    sb gc
    refused 'there is no image "busy"' rm busy
}

@test "the host image has an /etc of its own, whatever the umask" {
    umask 077
    run sb_exec -- sh -c 'id -un; getent hosts localhost >/dev/null && awk "BEGIN {print 1}"; ls /etc /var'
    assert_status 0
    assert_equal "${lines[0]} ${lines[1]}" "sandbox 1"
    local name
    for name in shadow machine-id ssh apt log; do
        assert_equal "$(grep -cx "$name" <<<"$output")" 0
    done
}

@test "a folder or a tar that is no root is refused, with what it is instead" {
    mkdir -p recipe project/bin wrapped
    echo 'FROM scratch' >recipe/Dockerfile
    echo 'echo hi' >project/bin/tool && chmod +x project/bin/tool
    tiny_root wrapped/rootfs && mkdir -p wrapped/rootfs/usr && tar -C wrapped -cf wrapped.tar rootfs
    run -2 sb image import it recipe
    assert_contains "$output" "it is no root file system, but a Dockerfile's folder"
    run -2 sb image import it project
    assert_contains "$output" "it holds no compiled program"
    run -2 sb image import it wrapped.tar
    assert_contains "$output" 'its folder "rootfs" is'
}

@test "the system's libarchive reads every archive, and is loaded only then" {
    loads() { LD_DEBUG=files "$SANDBATCH" "$@" 2>&1 | grep -c 'file=libarchive.*dynamically loaded' || true; }
    assert_lacks "$(nm "$SANDBATCH")" archive_read_next_header
    tiny_tar root.tar
    assert_equal "$(loads image import tiny root.tar) $(loads exec -- true) $(loads exec -- touch out/file)" "1 0 1"
}
