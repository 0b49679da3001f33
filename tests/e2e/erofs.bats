#!/usr/bin/env bats
# Imported images start from an EROFS copy where runsc can, and what is unpacked is checked against its digest.

load helpers
load images

setup() {
    common_setup
    export TEST_IMAGE=tiny
    tiny_root root
    echo marker-of-the-image >root/data
}

runsc_is_old() { [[ $("${SANDBATCH_RUNSC:-runsc}" --version) == *202[23]* ]]; }
stored() { echo "$SANDBATCH_HOME"/images/roots/[0-9a-f]*; }
copy() { find "$(stored)" -maxdepth 1 -name 'erofs-*' ! -name '*.*'; }
from_copy() { sql "SELECT enforced ->> 'host_files' IS NOT NULL FROM attempts ORDER BY job_id DESC LIMIT 1"; }
examine() { run --separate-stderr sb doctor --runtime runsc --image none-such --json; }

# spoil FILE: changes one byte of the marker, in place.
spoil() {
    printf X | dd of="$1" bs=1 conv=notrunc status=none seek="$(grep -abom1 marker-of-the-image "$1" | cut -d: -f1)"
}

# assert_reads_marker FROM_COPY
assert_reads_marker() {
    run --separate-stderr sb_exec -- cat /data
    assert_equal "$output $(from_copy)" "marker-of-the-image $1"
}

# wrap_mkfs SCRIPT: puts a shell script in place of mkfs.erofs.
wrap_mkfs() {
    mkdir -p wrapped
    printf '#!/bin/sh\n%s\n' "$1" >wrapped/mkfs.erofs
    chmod +x wrapped/mkfs.erofs
}

@test "a job sees the same files, owners, modes and limits from the copy as from the folder" {
    cp /usr/bin/find root/bin/
    ldd /usr/bin/find | grep -o '/[^ ]*' | xargs cp --parents --target-directory root
    ln root/data root/linked && ln -s data root/pointer && touch root/empty
    install -m 600 root/data root/private && install -d -m 700 root/closed
    touch -d '2001-02-03 04:05:06' root/data
    sb image import tiny root
    cat >look.yaml <<'END'
command: |
  find / -xdev ! -type d ! -path '/proc/*' -printf '%p %y %U:%G %m %s %n %T@ %l\n' -o -printf '%p %y %U:%G %m\n'
  find /sys/devices/system/cpu/online /home /workspace -maxdepth 0 -printf '%p %U:%G %m\n'
  cat /data /private /sys/devices/system/cpu/online
  while read -r line; do case $line in "Max processes"*) ;; *) echo "$line"; esac; done </proc/self/limits
  for file in /proc/1/status /proc/self/status /proc/meminfo; do
    while read -r line; do case $line in [UG]id*|Groups*|Cap*|MemTotal*) echo "$line"; esac; done <$file
  done
  for file in /data /new /home/new /sys/devices/system/cpu/online; do (: >$file) || echo "kept $file"; done
  (n=0; while :; do sleep 600 & echo "child $((n += 1))"; done) || echo "no more processes"
limits: {cpus: 1, memory: 200M, pids: 5}
END
    job <look.yaml
    if runsc_is_old; then
        assert_equal "$status $(from_copy) $(copy)" "0 0 "
        examine
        assert_contains "$output" "would start faster from an EROFS copy, but this runsc is from before 2024"
        return
    fi
    assert_equal "$status $(from_copy)" "0 1"
    sort <<<"$output" >copy.txt
    assert_contains "$output" "/data f 0:0 644 20 2 $(stat -c %Y root/data)"
    assert_contains "$output" $'child 3\nno more processes'
    assert_contains "$output" $'CapBnd:\t0000000000000000'
    assert_contains "$output" "kept /sys/devices/system/cpu/online"
    echo 'runsc: {erofs: false}' >"$SANDBATCH_HOME/config.yaml"
    job <look.yaml
    assert_equal "$status $(from_copy)" "0 0"
    sort <<<"$output" | diff - copy.txt

    rm "$SANDBATCH_HOME/config.yaml"
    job --allow-path root <<<'{command: cat in/root/data, inputs: [{path: root, mount: true}]}'
    assert_equal "$output $(from_copy)" "marker-of-the-image 0"
    sb image rm tiny
    assert_equal "$(find "$SANDBATCH_HOME/images" -name 'erofs*')" ""
}

# bats test_tags=needs-runsc-2024
@test "while a copy is made others use the folder, and a maker that is killed or fails leaves nothing to use" {
    ! runsc_is_old || skip "this runsc reads no EROFS"
    sb image import tiny root
    rm "$(stored)/root.seal" # as release 1.0.0 left it
    wrap_mkfs 'for word; do file=$last last=$word; done; echo half >"$file"; exec /bin/sleep 600'
    PATH=$PWD/wrapped:$PATH start "$SANDBATCH" exec --image tiny -- cat /data
    eventually compgen -G "$SANDBATCH_HOME/images/drafts/*/erofs"
    sb gc
    assert_reads_marker 0
    compgen -G "$SANDBATCH_HOME/images/drafts/*/erofs"
    crash "$PID"
    sb cancel 1
    sb gc
    assert_equal "$(copy)$(ls "$SANDBATCH_HOME/images/drafts")" ""

    wrap_mkfs 'for word; do file=$last last=$word; done; echo "not a file system" >"$file"'
    PATH=$PWD/wrapped:$PATH assert_reads_marker 0
    examine
    assert_contains "$output" "would start faster from an EROFS copy, but this runsc cannot start from it"
    rm "$(stored)"/*.refusal
    assert_reads_marker 1
}

@test "a damaged copy is made again, and a damaged root is not used once it is found" {
    sb image import tiny root
    if ! runsc_is_old; then
        assert_reads_marker 1
        local inode
        inode=$(stat -c %i "$(copy)")
        touch "$(copy)"
        assert_reads_marker 1
        assert_equal "$(stat -c %i "$(copy)")" "$inode"
        spoil "$(copy)"
        assert_reads_marker 1

        spoil "$(copy)"
        examine
        assert_contains "$output" "was damaged"
        spoil "$(stored)/root/data"
        run --separate-stderr sb_exec -- cat /data
        assert_equal "$output$(last 'status, reason_code')" "error|image_unavailable"
        assert_contains "$(last reason)" "import or pull the image again"
        sb image import tiny root
    fi
    examine
    assert_lacks "$output" damaged
    spoil "$(stored)/root/data"
    examine
    assert_equal "$(jq -r 'select(.check == "images").result' <<<"$output")" failed
    run --separate-stderr sb_exec -- cat /data
    assert_contains "$output$(last reason)" "or were found damaged; import or pull it again"
    sb image import tiny root
    run --separate-stderr sb_exec -- cat /data
    assert_equal "$output" marker-of-the-image
}
