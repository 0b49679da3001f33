# bash completion for sandbatch. It does not need the bash-completion package.

# Sets the caller's `flags`, `values` (what may follow each flag) and `arguments`, or fails for what is no command.
_sandbatch_command() {
    case $1 in
    # The build puts an arm for each command here.
    *) return 1 ;;
    esac
}

_sandbatch() {
    local word=$2 path=sandbatch flags arguments offered flag i
    local -A values
    _sandbatch_command "$path"
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [ "${COMP_WORDS[i]}" = -- ]; then
            flags='' arguments=files values=()
            break
        fi
        if _sandbatch_command "$path ${COMP_WORDS[i]}"; then path+=" ${COMP_WORDS[i]}"; fi
    done

    # bash makes three words of --flag=value.
    flag=${COMP_WORDS[COMP_CWORD - 1]}
    [ "$flag" != = ] || flag=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ $flag == -* && ${values[$flag]+known} ]]; then
        offered=${values[$flag]}
    elif [[ $word == -* ]]; then
        offered=$flags
    else
        offered=$arguments
    fi

    case $offered in
    files) mapfile -t COMPREPLY < <(compgen -f -- "$word") ;;
    folders) mapfile -t COMPREPLY < <(compgen -d -- "$word") ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$offered" -- "$word") ;;
    esac
    [[ $offered != files && $offered != folders ]] || compopt -o filenames 2>/dev/null || true
}

complete -F _sandbatch sandbatch
