#!/usr/bin/env bats
# Dockerfiles, built in real sandboxes. tests/unit/dockerfile_test.c has the syntax.

load helpers
load gateway
load images
load apt_repository

setup() {
    common_setup
    policy tested $'extends: strict\nroot: true'
    mkdir context
}

# built <MANIFEST: as `job`, with the manifest's own image.
built() {
    cat >job.yaml
    run --separate-stderr sb run --runtime "$TEST_RUNTIME" --policy tested job.yaml
}

import_tiny() {
    tiny_root tiny
    sb image import tiny tiny >/dev/null
}

builds() { sql 'SELECT count(*) FROM setups'; }

@test "--image takes the place of a Dockerfile, and one finding says so" {
    echo '{image: {build: context}, command: "true"}' >job.yaml
    sb submit --image host job.yaml
    assert_equal "$(builds) $(sql "SELECT detail FROM findings WHERE action = 'overruled'")" \
        "0 image is host, as --image says, and the Dockerfile is not built"
}

@test "fifty jobs cause one build, a changed last step rebuilds only that, and WORKDIR and ENV are the jobs'" {
    import_tiny
    echo data >context/file
    printf '%s\n' 'FROM tiny' 'WORKDIR /app' 'COPY file .' 'ENV PATH=/app:$PATH OMP_NUM_THREADS=7' 'RUN echo one >last' \
        >context/Dockerfile
    echo '{image: {build: context}, command: "true", matrix: {i: {range: [1, 50]}}}' >many.yaml
    sb submit --runtime "$TEST_RUNTIME" --policy tested many.yaml >ids
    assert_equal "$(wc -l <ids) $(builds)" "50 2"
    manifest='{image: {build: context}, command: "cat file last; echo $OMP_NUM_THREADS $PWD ${PATH%%:/usr/local/bin*}"}'
    built <<<"$manifest"
    assert_equal "$(xargs <<<"$output") $(builds)" "data one 7 /app /app:/usr/local/sbin 2"

    sed -i 's/one/two/; 1i# a comment' context/Dockerfile
    touch context/file context/unrelated
    built <<<"$manifest"
    assert_equal "$(xargs <<<"$output") $(builds)" "data two 7 /app /app:/usr/local/sbin 3"

    printf '\xef\xbb\xbf' | cat - context/Dockerfile | sed 's/$/\r/' >saved
    mv saved context/Dockerfile
    built <<<"$manifest"
    assert_equal "$(xargs <<<"$output") $(builds)" "data two 7 /app /app:/usr/local/sbin 3"
}

# bats test_tags=slow
@test "a build keeps its NODE_OPTIONS, meets none of sandbatch's files, and warns of a PATH in a home folder" {
    tiny_root tiny
    cp "$(type -P mkdir)" tiny/bin/
    ldd tiny/bin/mkdir | grep -o '/[^ ]*' | xargs cp --parents --target-directory tiny
    sb image import tiny tiny >/dev/null
    policy tested $'extends: standard\nroot: true\nnetwork: {allow: ["127.0.0.2:9"], private: [127.0.0.2]}'
    printf '%s\n' 'FROM tiny' 'ENV NODE_OPTIONS=--no-warnings PATH=/root/.local/bin:$PATH' \
        'RUN echo /workspace/* "${NODE_OPTIONS##* }" >/seen; mkdir -p /workspace/out' \
        'RUN echo /workspace/* >>/seen' >context/Dockerfile
    built <<<'{image: {build: context}, user: root, command: "cat /seen; echo /tmp/.sandbatch-pr*"}'
    assert_equal "$output" $'/workspace/* --no-warnings\n/workspace/out\n/tmp/.sandbatch-pr*'
    assert_lacks "$stderr" "names a home folder"
    built <<<'{image: {build: context}, network: {allow: ["127.0.0.2:9"]}, command: "echo $NODE_OPTIONS"}'
    assert_equal "$output" "--require /tmp/.sandbatch-proxy.cjs --no-warnings"
    assert_contains "$stderr" "names a home folder"
}

@test "COPY never leaves the context, and what is not supported is refused by line" {
    echo secret >secret
    ln -s ../secret context/relative
    ln -s "$PWD" context/absolute
    echo ignored | tee context/ignored >context/.dockerignore
    while IFS='|' read -r line message; do
        printf 'FROM tiny\n\n%s\n' "$line" >context/Dockerfile
        built <<<'{image: {build: context}, command: "true"}'
        assert_status 2
        assert_contains "$stderr" "context/Dockerfile:3:1: "
        assert_contains "$stderr" "$message"
    done <<'END'
COPY ../secret /|is not in the build context
COPY relative /|is not in the build context
ADD absolute/secret /|is not in the build context
COPY ignored /|left out by .dockerignore
RUN --mount=type=secret,id=key true|--mount=type=secret is not supported
END
}

# bats test_tags=slow
@test "a failed step is named, has no network under strict, and is retried without the steps before it" {
    import_tiny
    printf '%s\n' 'FROM tiny' 'RUN echo >/a' 'RUN echo "proxy: ${http_proxy-none}" >&2; exit 3' 'RUN echo >/b' >context/Dockerfile
    built <<<'{image: {build: context}, command: "true"}'
    assert_contains "$(last reason)" "its image's step \`RUN echo \"proxy:"
    assert_contains "$(last reason)" "job 2, ended with the status failed"
    assert_contains "$(last reason)" "proxy: none"
    sb retry 4
    sb work --drain
    assert_equal "$(sql 'SELECT status FROM setups ORDER BY id' | xargs)" "succeeded failed skipped failed skipped"
    sb gc --older-than 0s
    assert_equal "$(builds) $(find "$SANDBATCH_HOME/images/roots" -maxdepth 1 -name 'setup-*')" "0 "
}

# bats test_tags=slow
@test "here-documents, cache mounts, build arguments and FROM scratch, by image build" {
    import_tiny
    cat >context/Build.txt <<'END'
ARG BASE=none
FROM $BASE AS first
ARG WHO=nobody
COPY --chmod=755 <<EOT <<-"RAW" /docs/
hello $WHO \$WHO "$PATH"
EOT
	raw $WHO
	RAW
RUN <<EOF
echo script >/docs/run
EOF
RUN <<EOF
#!/bin/sh
echo "by $0" >>/docs/run
EOF
RUN --mount=type=cache,target=/docs/cache cat <<A >>/docs/run && echo >/docs/cache/x
shell $WHO
A
FROM scratch AS second
COPY --from=first / /
WORKDIR /docs
FROM never-pulled
END
    sb image build --runtime "$TEST_RUNTIME" --policy tested -f Build.txt --target second --build-arg BASE=tiny \
        --build-arg "WHO=it's me" docs context
    sb gc --older-than 0s
    run -0 --separate-stderr sb exec --runtime "$TEST_RUNTIME" --image docs -- sh -c 'cat EOT RAW run; echo $WHO c*'
    assert_equal "$output" "hello it's me \$WHO \"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\"
raw \$WHO
script
by /.sandbatch-script
shell it's me
c*"
}

# Every file but those that a runtime supplies: its type, mode, owner, links, target and content.
LIST='cd /; find $(ls | grep -vxE "proc|sys|dev|workspace|setup|tmp|run") ! -path "etc/host*" ! -path etc/resolv.conf \
    ! -path etc/mtab \( -type f -printf "%p %m %U:%G %n\n" -o -printf "%p %y %m %U:%G %l\n" \) | LC_ALL=C sort
find app opt srv home root -type f | LC_ALL=C sort | xargs -d "\n" md5sum; echo "$A|$B|$LEGACY|$PATH|${ONLY_ARG-}"'

# bats test_tags=slow
@test "the files are those of docker build" {
    need_daemon
    base=sandbatch-test-base-$$ result=sandbatch-test-result-$$
    docker import "$TEST_APT_TAR" $base
    sb image import $base "$TEST_APT_TAR"
    git init -q .
    cd context
    mkdir -p src/{deep/er,empty,build/keep} packed/sub
    for file in src/{a.txt,b.txt,.hidden,c.log,deep/er/d.log,deep/e.txt,build/out,build/keep/f,'with space',é} packed/sub/g; do
        echo "$file" >"$file"
    done
    git add src/.hidden
    chmod 640 src/a.txt
    chmod 775 src/b.txt src/deep
    ln -s a.txt src/link
    ln -s /etc/passwd src/outside
    ln packed/sub/g packed/twin
    tar -czf packed.tgz --owner 7 --group 8 -C packed sub twin
    printf '%s\n' '# logs' '**/*.log' 'src/build' '!src/build/keep' '!/src/c.log' packed >.dockerignore
    cat >Dockerfile <<END
ARG BASE=$base
FROM \$BASE AS maker
END
    cat >>Dockerfile <<'END'
RUN mkdir -p /made/bin && cd /made && echo tool >bin/tool && chmod 4755 bin/tool && ln -s bin/tool link \
    # a comment inside
    && echo own >own && chown 12:34 own
FROM ${BASE}
ARG ONLY_ARG=seen
ENV A="two words" B=${UNSET:-fall}back PATH=/opt/bin:$PATH
ENV LEGACY some "quoted" $A
WORKDIR /app
COPY . all/
COPY src/*.txt src/link ./
copy ["src/with space", "renamed"]
ADD packed.tgz src/b.txt /opt/added/
RUN groupadd -g 500 crew && useradd -m -u 1500 -G crew ada && echo secret >/root/note && \
    rm -r /usr/share/doc /etc/issue /etc/apt /var/lib/dpkg/info && mkdir /usr/share/doc && echo >/etc/apt && \
    mv /etc/dpkg /etc/moved && chmod 700 /mnt && ln /app/b.txt /app/hard
COPY --chown=ada:crew src/deep /srv/owned
COPY --from=maker /made/* /opt/
USER ada
SHELL ["/bin/bash", "-c"]
RUN echo "$(id) $HOME $PWD $ONLY_ARG $A ${BASH##*/} $(umask)" >~/who
USER root
WORKDIR last
CMD ["true"]
END
    DOCKER_BUILDKIT=0 docker build -q --network none --force-rm --target maker -t $result-maker .
    DOCKER_BUILDKIT=0 docker build -q --network none --force-rm -t $result .
    docker run --rm --network none $result sh -c "$LIST" >../docker.txt
    docker rmi $result $result-maker $base
    cd "$BATS_TEST_TMPDIR/work"
    sb image build --runtime "$TEST_RUNTIME" --policy tested ours context
    sb exec --runtime "$TEST_RUNTIME" --policy tested --user root --image ours -- sh -c "$LIST" >ours.txt
    grep -q '^home/ada/who 644 1500:1500' docker.txt
    diff docker.txt ours.txt
}

# bats test_tags=slow
@test "RUN installs with apt and pip through the gateway" {
    serve_repository
    /usr/bin/python3 "$ROOT/tests/e2e/programs/package_index.py" "$SITE" "$REPOSITORY"
    import_debian
    cat >context/Dockerfile <<END
FROM debian:12
RUN apt-get update && apt-get install -y sb-tool && rm -rf /var/lib/apt/lists/*
RUN pip install --break-system-packages --trusted-host 127.0.0.2 -i http://$REPOSITORY/simple squares
END
    built <<<'{image: {build: context}, command: "sb-alias; squares"}'
    assert_equal "$(xargs <<<"$output")" "sb-tool 1:2.1~rc-3 squares 1.0"
}

# bats test_tags=slow
@test "examples/web-server-task passes with its solution, and fails with a wrong one" {
    serve_repository
    import_debian
    example=$ROOT/examples/web-server-task
    export PATH=${SANDBATCH%/*}:$PATH POLICY=tested MIRROR=$REPOSITORY
    run "$example/run.sh"
    assert_status 0
    assert_contains "$output" "Ran 2 tests"

    sed 's/200 ok/200 ko/; $a test ! -e /tests' "$example/solution.sh" >wrong.sh
    run "$example/run.sh" wrong.sh
    assert_status 1
    assert_contains "$output" "FAILED (failures=1)"
    assert_lacks "$output" "the solution failed"
}

# bats test_tags=slow
@test "a matrix has a Dockerfile for each value, and a cached result is not used once an earlier step is built anew" {
    import_tiny
    mkdir a b
    printf '%s\n' 'FROM tiny' 'RUN cat /proc/sys/kernel/random/uuid /proc/uptime >/made || true' 'ENV WHICH=a' >a/Dockerfile
    printf '%s\n' 'FROM tiny' 'ENV WHICH=b' >b/Dockerfile
    built <<<'{image: {build: "${{ matrix.task }}"}, command: "echo $WHICH", matrix: {task: [a, b]}}'
    assert_equal "$(sql "SELECT stdout FROM results WHERE name <> 'setup' ORDER BY id" | xargs)" "a b"

    echo 'RUN true' >>a/Dockerfile
    manifest='{image: {build: a}, command: "cat /made", cache: true}'
    built <<<"$manifest"
    first=$output
    built <<<"$manifest"
    assert_equal "$output" "$first"
    sb setup rm 1
    built <<<"$manifest"
    assert_status 0
    [ "$output" != "$first" ]
}

# bats test_tags=slow
@test "a context gives the same files through a server, and its hidden files only if git tracks them or they are allowed" {
    import_tiny
    echo hidden >context/.env
    printf 'fund=false\n//registry/:_authToken=secret\n' >context/.npmrc
    ln -s .env context/link
    echo plain >context/file
    chmod 604 context/file
    printf '%s\n' 'FROM tiny' 'COPY . /app' 'WORKDIR /app' >context/Dockerfile
    mkdir context/.config
    echo secret | tee context/.env.local context/.config/{tracked,untracked}
    git init -q . && git add context/{.env,.npmrc,.config/tracked}
    git init -q context/inner
    built <<<'{image: {build: context}, command: "cat link .npmrc; set -- $(ls -l file); echo $1 .[a-z]* .config/* inner/.g*"}'
    local expected="hidden fund=false -rw----r-- .config .env .npmrc .config/tracked inner/.g*"
    assert_equal "$(xargs <<<"$output")" "$expected"
    assert_contains "$stderr" ".env.local (hidden)"
    load serve # whose `serve` replaces that of gateway.bash
    admin=$(token root admin)
    serve
    run -0 --separate-stderr env -u SANDBATCH_HOME SANDBATCH_URL="$URL" SANDBATCH_TOKEN="$admin" "$SANDBATCH" run job.yaml
    assert_equal "$(xargs <<<"$output")" "$expected"

    printf '%s\n' 'FROM tiny' 'COPY .env.local /' >context/Dockerfile
    run -2 sb check --policy tested job.yaml
    assert_contains "$output" --allow-path
    sb check --policy tested --allow-path context/.env.local job.yaml
}

@test "a build makes /workspace itself, what it leaves in out/ is no job's artifact, and its USER gets a warning" {
    tiny_root tiny
    cp "$(type -P mkdir)" tiny/bin/
    ldd tiny/bin/mkdir | grep -o '/[^ ]*' | xargs cp --parents --target-directory tiny
    sb image import tiny tiny >/dev/null
    printf '%s\n' 'FROM tiny' 'RUN : setcap x' 'RUN mkdir /workspace' \
        'RUN cd /workspace && mkdir out && echo build >out/kept && echo build >out/again' 'USER 1500' >context/Dockerfile
    built <<<'{image: {build: context}, user: root, command: "cat out/kept; echo again >out/again; echo >out/new"}'
    assert_equal "$output" build
    assert_equal "$(sql "SELECT path FROM artifacts WHERE job_id = $(last id) ORDER BY path" | xargs)" "again new"
    assert_contains "$stderr" "USER 1500 applies only to the build"
    assert_contains "$stderr" "Dockerfile:2: warning: an image keeps no file capabilities"
}

@test "a build that makes /workspace anything but a folder is refused" {
    import_tiny
    printf '%s\n' 'FROM tiny' 'RUN echo lost >/workspace' >context/Dockerfile
    built <<<'{image: {build: context}, command: "true"}'
    assert_contains "$(last reason)" "/workspace only as a folder"
}
