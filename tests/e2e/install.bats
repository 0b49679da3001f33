#!/usr/bin/env bats
# `cmake --install` into a prefix, which is then moved.

load helpers

setup_file() {
    export PREFIX=$BATS_FILE_TMPDIR/moved
    cmake --install "$(dirname "$SANDBATCH")/.." --prefix "$BATS_FILE_TMPDIR/first" >/dev/null
    mv "$BATS_FILE_TMPDIR/first" "$PREFIX"
}

@test "a moved prefix runs an installed example" {
    run -0 "$PREFIX/bin/sandbatch" run "$PREFIX/share/doc/sandbatch/examples/sales-report/job.yaml"
    assert_contains "$output" '3 regions, 866.00 in all'
    [ -s "$PREFIX/share/doc/sandbatch/CHANGELOG.md" ]
}

@test "every command and flag has a completion and is in a man page, which renders without a warning" {
    local page
    for page in "$PREFIX"/share/man/man1/*.1; do
        assert_equal "$page: $(groff -man -ww -z -Tutf8 "$page" 2>&1)" "$page: "
    done
    local command flags
    while read -r command; do
        flags=$(sed -n "s/^flag $command \(--[a-z-]*\).*/\1/p" "$ROOT/tests/fixtures/contract.txt" | sort -u)
        page=$PREFIX/share/man/man1/${command// /-}.1
        assert_equal "$command: $(sed 's/\\-/-/g' "$page" | grep -o -- '--[a-z-]*' | sort -u | comm -13 - <(echo "$flags"))" "$command: "
        # shellcheck disable=SC2086 # its words
        assert_equal "$command: $(bash_offers ${command#sandbatch} -- | tr ' ' '\n' | sort | comm -13 - <(echo "$flags"))" "$command: "
        grep -qF "'$command')" "$PREFIX/share/zsh/site-functions/_sandbatch"
    done < <(sed -n 's/^command //p' "$ROOT/tests/fixtures/contract.txt")
    run -0 env MANWIDTH=200 man -M "$PREFIX/share/man" sandbatch-image-import
    assert_contains "$output" 'sandbatch image import [flags] NAME PATH'
    assert_contains "$output" '--pick TAG'
}

bash_offers() {
    bash -c '. "$0"; COMP_WORDS=(sandbatch "$@") COMP_CWORD=$#; _sandbatch sandbatch "${!#}"; echo "${COMPREPLY[*]}"' \
        "$PREFIX/share/bash-completion/completions/sandbatch" "$@"
}

@test "bash completes commands, flags, values and files" {
    touch job.yaml
    assert_equal "$(bash_offers rep)" report
    assert_equal "$(bash_offers --home x image p)" pull
    assert_equal "$(bash_offers image import --pi)" --pick
    assert_equal "$(bash_offers ls --status = ti)" timeout
    assert_equal "$(bash_offers token add x --role a)" admin
    assert_equal "$(bash_offers run j)" job.yaml
}

@test "zsh completes commands, flags and values" {
    run -0 timeout 60 zsh -f -c 'zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; sandbatch() { print -r \"got \$*.\" }"
        zpty -w shell $2
        zpty -w shell $3
        zpty -w shell exit
        zpty -r shell' - "$PREFIX/share/zsh/site-functions" $'sandbatch image imp\t--pi\tx' $'sandbatch ls -s ti\t'
    assert_contains "$output" 'got image import --pick=x.'
    assert_contains "$output" 'got ls -s timeout.'
}

@test "the schemas are the program's own" {
    local name
    for name in manifest policy config; do
        sb schema "$name" | cmp - "$PREFIX/share/sandbatch/schemas/$name.schema.json"
    done
}

@test "the program, the Python client, the API and the changelog name one version" {
    local version
    version=$(sb --version | cut -d ' ' -f 2)
    assert_equal "$(sed -n 's/^version = "\(.*\)"/\1/p' "$ROOT/packaging/python/pyproject.toml")" "$version"
    assert_equal "$(jq -r .info.version "$ROOT/batch/serve/openapi.json")" "$version"
    grep -q "^## $version " "$PREFIX/share/doc/sandbatch/CHANGELOG.md"
}

@test "systemd accepts the units, and the server's program is found" {
    local unit
    for unit in sandbatch@ sandbatch-serve@; do
        sed "s|^ExecStart=|&$PREFIX/bin/|" "$PREFIX/lib/systemd/system/$unit.service" >"${unit}root.service"
        run -0 systemd-analyze verify --man=no "./${unit}root.service"
        assert_lacks "$output" "$unit"
    done
    run -2 "$PREFIX/bin/sandbatch" serve
    assert_contains "$output" 'say where to listen'
}
