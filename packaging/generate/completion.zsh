#compdef sandbatch

# Completes the words after the command $1, such as "sandbatch schedule".
_sandbatch_command() {
    local curcontext=$curcontext state state_descr line
    local -a specs subcommands
    local -A opt_args
    case $1 in
    # The build puts an arm for each command here.
    *) return 1 ;;
    esac

    if (( ! $#subcommands )); then
        _arguments -s -S : $specs
        return
    fi
    _arguments -C : $specs '1: :->command' '*:: :->rest' && return
    case $state in
    command) _describe command subcommands ;;
    rest) _sandbatch_command "$1 $words[1]" ;;
    esac
}

_sandbatch_command sandbatch
