# shellcheck shell=bash
# Bash completion for glmvis. It reads the commands, options and choices from --help, so it follows the program.
# Where it offers nothing, bash completes file names.

_glmvis() {
    local program=${1/#\~/$HOME} word=${2#=} previous=$3 command=${COMP_WORDS[1]} words
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    if ((COMP_CWORD == 1)); then
        words="$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p') --help --version"
    else
        # Each option's names and value, as "-f --format json|raw".
        words=$("$program" "$command" --help 2>/dev/null |
            sed -nE '/^Options:/,$s/^ {2,6}(-[^ ]*( [^ ]+)*).*/\1/p' | tr -d ,)
        if [[ $word == -* ]]; then
            words=$(grep -oE '(^| )-[^ ]+' <<<"$words")
        else
            # A choice in capitals, as in "cuda:N" or "RRGGBB", is for the user to fill in.
            words=$(awk -v name="$previous" '($1 == name || $2 == name) && $NF ~ /^[a-z]/ { print $NF }' <<<"$words" |
                sed 's/[A-Z]//g; y/|/ /')
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" || true)
    if [[ ${COMPREPLY[*]} == *: ]]; then compopt -o nospace 2>/dev/null || true; fi
}

complete -o default -F _glmvis glmvis
