# How packages are installed in a sandbox. sandbatch appends the calls: those of a set-up, or one for install_package.
set -eu

in_image() {
    command -v "$1" >/dev/null && return
    echo "the image has no $1, which this needs; choose an image that has it" >&2
    exit 127
}

# Both empty no_proxy, so that an index on the host's loopback is not looked for on the sandbox's. Only the gateway's
# services are there, once use_service has been called.
direct=''
install_pip() {
    in_image python3
    # A virtual environment has no user's folder.
    if [ -n "${SANDBATCH_SETUP-}" ] && ! python3 -m site --user-base >/dev/null; then
        set -- --target="$SANDBATCH_SETUP/python" "$@"
    else
        set -- --user "$@"
    fi
    no_proxy=$direct NO_PROXY=$direct PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-input --no-cache-dir \
        --disable-pip-version-check --no-warn-script-location --progress-bar=off --retries=1 "$@"
}

# install_npm FOLDER install|ci [ARGUMENT...]
install_npm() {
    in_image npm
    prefix=$1
    shift
    no_proxy=$direct NO_PROXY=$direct npm --prefix="$prefix" --cache="$TMPDIR/npm-cache" --no-audit --no-fund \
        --no-update-notifier --fetch-retries=1 --foreground-scripts "$@"
}

# begin NPM-FOLDER
begin() {
    in_image tar
    project=$1
    export TMPDIR=/workspace/.tmp # where, unlike in /tmp, what a build compiles can always run
    mkdir "$TMPDIR"
}

# check_python SPECIFIERS, as in ">=3.9,!=3.10.*". The image may have neither pip nor `packaging`.
check_python() {
    in_image python3
    python3 - "$1" <<'END'
import re, sys
have = sys.version_info[:3]
for clause in filter(str.strip, sys.argv[1].split(",")):
    found = re.match(r"\s*(~=|===?|!=|[<>]=?)\s*v?(\d+(?:\.\d+)*)(\.\*)?", clause)
    if not found:
        sys.exit("the script's requires-python cannot be read at %r; write it like >=3.9" % clause)
    given = tuple(map(int, found.group(2).split(".")))
    full = (given + (0, 0))[:3]
    same = have[:len(given)] == given if found.group(3) else have == full
    if not {"==": same, "===": same, "!=": not same, "<": have < full, "<=": have <= full, ">": have > full,
            ">=": have >= full, "~=": have >= full and have[:len(given) - 1] == given[:-1]}[found.group(1)]:
        sys.exit('the script has requires-python = "%s", and the image has Python %d.%d.%d; choose another image'
                 % ((sys.argv[1],) + have))
END
}

write_npmrc() { printf %s "$1" >"$project/.npmrc"; }

# use_service INDEX-URL SERVICE-URL [FILE...]: sends the installers to the gateway's service in place of that index.
use_service() {
    from=$(printf %s "$1" | sed 's/[][\.*^$+?(){}|#]/\\&/g')
    to=$2$(printf %s "$1" | sed 's,^[^/]*//[^/]*,,; s/[\&#]/\\&/g')
    change="s#$from([/\"'[:space:]]|\$)#$to\\1#g"
    shift 2
    [ $# = 0 ] || sed -Ei "$change" "$@"
    [ -z "${PIP_INDEX_URL-}" ] || PIP_INDEX_URL=$(printf '%s\n' "$PIP_INDEX_URL" | sed -E "$change")
    [ -z "${npm_config_registry-}" ] || npm_config_registry=$(printf '%s\n' "$npm_config_registry" | sed -E "$change")
    direct=127.0.0.1
}

explain_offline() {
    [ $? = 0 ] || echo "(this policy gives a set-up only local files; --policy standard lets it reach public hosts)" >&2
}

project_files() {
    find . \( -name node_modules -o -name .git -o -path ./.tmp -o -path ./.home -o -path ./out \) -prune -o \
        -type f ! -name package-lock.json ! -name yarn.lock -exec cksum {} + | sort
}

mark_project_files() { project_files >"$TMPDIR/before"; }

# Keeps what the project's scripts wrote, for each job to copy into its /workspace. A workspace that has other versions
# than the rest has a node_modules of its own, which the job gets as a link.
keep_project_files() {
    kept=$SANDBATCH_SETUP/project
    mkdir "$kept"
    project_files | comm -13 "$TMPDIR/before" - | cut -d ' ' -f 3- | while IFS= read -r file; do
        mkdir -p "$kept/${file%/*}"
        cp -p "$file" "$kept/$file"
    done
    for link in "$1"/node_modules/* "$1"/node_modules/@*/*; do
        if [ ! -L "$link" ] || [ ! -d "$link/node_modules" ]; then continue; fi
        folder=$(cd -P "$link" && pwd)
        mkdir -p "$kept${folder#/workspace}"
        ln -sfn "$SANDBATCH_SETUP${link#"$1"}/node_modules" "$kept${folder#/workspace}/node_modules"
    done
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

# What `dpkg -x` unpacked below usr/ is found as if it were in bin/ and lib/.
link_usr() {
    for file in usr/bin/* usr/lib/*.so* usr/lib/*-linux-*/*.so*; do
        case $file in usr/bin/*) folder=bin ;; *) folder=lib ;; esac
        if [ ! -e "$file" ] || [ -e "$folder/${file##*/}" ]; then continue; fi
        mkdir -p "$folder"
        ln -sf "$SANDBATCH_SETUP/$file" "$folder/"
    done
}

finish() {
    rm -rf "$TMPDIR" /workspace/out
    mkdir /workspace/out
    cd "$SANDBATCH_SETUP"
    link_usr
    apt=''
    [ ! -f /var/log/apt/sandbatch.json ] || apt="\"apt\": $(cat /var/log/apt/sandbatch.json), " # left by apt.sh
    echo "{$apt\"pip\": {$(pip_versions | json_object)}, \"npm\": {$(npm_versions | json_object)}}" >/workspace/out/result.json
    tar -cf /workspace/out/setup.tar .
}

