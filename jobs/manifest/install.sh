# How packages are installed in a sandbox. sandbatch appends the calls: those of a set-up, or one for install_package.
set -eu

in_image() {
    command -v "$1" >/dev/null && return
    echo "the image has no $1, which this needs; choose an image that has it" >&2
    exit 127
}

# Both empty no_proxy, so that an index on the host's loopback is not looked for on the sandbox's.
install_pip() {
    in_image python3
    # A virtual environment has no user's folder.
    if [ -n "${SANDBATCH_SETUP-}" ] && ! python3 -m site --user-base >/dev/null; then
        set -- --target="$SANDBATCH_SETUP/python" "$@"
    else
        set -- --user "$@"
    fi
    no_proxy='' NO_PROXY='' PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-input --no-cache-dir \
        --disable-pip-version-check --no-warn-script-location --progress-bar=off --retries=1 "$@"
}

# install_npm FOLDER install|ci [ARGUMENT...]
install_npm() {
    in_image npm
    project=$1
    shift
    no_proxy='' NO_PROXY='' npm --prefix="$project" --cache="$TMPDIR/npm-cache" --no-audit --no-fund \
        --no-update-notifier --fetch-retries=1 --foreground-scripts "$@"
}

begin() {
    in_image tar
    export TMPDIR=/workspace/.tmp # where, unlike in /tmp, what a build compiles can always run
    mkdir "$TMPDIR"
}

explain_offline() {
    [ $? = 0 ] || echo "(this policy gives a set-up only local files; --policy standard lets it reach public hosts)" >&2
}

# npm links to a package in a local folder, which the jobs will not have.
keep_node_modules() {
    for link in "$1"/node_modules/* "$1"/node_modules/@*/*; do
        [ -L "$link" ] || continue
        cp -RLp "$link" "$link.copy"
        rm "$link"
        mv "$link.copy" "$link"
    done
    [ ! -d "$1/node_modules" ] || mv "$1/node_modules" "$SANDBATCH_SETUP/"
}

# Jobs cannot write there, so each would compile the files again.
compile_python() {
    ! command -v python3 >/dev/null || python3 -m compileall -qq -x /node_modules/ "$SANDBATCH_SETUP" >/dev/null || true
}

pip_versions() {
    for about in lib*/python*/site-packages/*.dist-info/METADATA python/*.dist-info/METADATA; do
        [ -f "$about" ] || continue
        echo "$(sed -n '/^Name: /{s///p;q;}' "$about") $(sed -n '/^Version: /{s///p;q;}' "$about")"
    done
}

npm_versions() {
    [ ! -f node_modules/.package-lock.json ] || node -p 'Object.entries(require("./node_modules/.package-lock.json")
        .packages).filter(([at]) => at.startsWith("node_modules/") && fs.existsSync(at + "/package.json"))
        .map(([at]) => at.slice(13) + " " + require("./" + at + "/package.json").version).join("\n")'
}

# From lines of a name and a version.
json_object() { tr -cd 'A-Za-z0-9@/._+! \n-' | sed -n 's/^\([^ ]*\) \([^ ]*\)$/"\1": "\2"/p' | sed '$!s/$/,/'; }

finish() {
    rm -rf "$TMPDIR" /workspace/out
    mkdir /workspace/out
    cd "$SANDBATCH_SETUP"
    echo "{\"pip\": {$(pip_versions | json_object)}, \"npm\": {$(npm_versions | json_object)}}" >/workspace/out/result.json
    tar -cf /workspace/out/setup.tar .
}

