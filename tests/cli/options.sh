#!/usr/bin/env bash
# The command line itself: help, slips, and options that contradict each other.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# refused MESSAGE ARGUMENT...
refused() {
    expect 2 "$GLMVIS" "${@:2}"
    contains stderr "$1"
    equal "$(wc -c <stdout)" 0
}

test_every_help_opens_with_examples() {
    expect 0 "$GLMVIS" --version
    contains stdout 'glmvis 0.'
    "$GLMVIS" encode --version | cmp - stdout
    expect 0 "$GLMVIS" --help
    local commands command
    commands=$(sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p' stdout)
    [[ $commands == *encode* ]]
    for command in $commands; do
        expect 0 "$GLMVIS" "$command" --help
        equal "$(head -n 1 stdout)" Examples:
        "$GLMVIS" help "$command" | cmp - stdout
    done
}

test_a_slip_gets_a_suggestion() {
    refused "did you mean 'encode'?" encdoe a.png
    refused 'lists them' zzz
    refused 'did you mean --normalize?' encode --normalise a.png
    refused 'did you mean --max-tokens?' encode --max_tokens=4 a.png
    refused 'did you mean --max-tokens?' encode -max-tokens 4 a.png
    refused 'did you mean --output?' encode --out x a.png
    refused 'lists them' encode --zzz a.png
}

test_a_bad_value_says_what_was_expected() {
    refused "--dtype 'fp16': expected f32|f16|bf16" encode --dtype fp16 a.png
    refused 'a whole number from 1' encode --max-tokens 1e3 a.png
    refused 'I from 0 to N - 1' encode --shard 4/4 a.png
    refused 'cuda:1' encode --device gpu a.png
    refused 'six hex digits' encode --background white a.png
    refused 'block:0' encode --stage block:N a.png
    refused 'a number from' encode --fps nan a.mp4
    refused '--output needs a value' encode a.png -o
    refused '--output needs a value' encode a.png -o --overwrite
    refused 'takes no value' encode a.png --normalize=no
}

test_contradictions_are_refused() {
    refused 'more than --max-tokens' encode --min-tokens 9 --max-tokens 8 a.png
    refused 'npy cannot hold bf16' encode --dtype bf16 a.png -o a.npy
    refused 'gives pixels' encode --stage patches --pool mean a.png
    refused 'leave out --stage' encode --stage embed --streams 4 a.png
    refused 'add --files-from' encode -0 a.png
    refused 'only once' encode --stage patches - --files-from -
    refused 'given only once' encode --files-from a --files-from b
    refused 'name an image' encode
    refused 'is empty' encode ''
}

test_values_attach_and_two_dashes_end_the_options() {
    picture ./-a.png 30 30
    "$GLMVIS" encode --stage=patches -oa.raw -- -a.png
    "$GLMVIS" encode ./-a.png --stage patches -f raw | cmp - a.raw
}

test_names_cannot_steer_a_terminal() {
    expect 1 "$GLMVIS" encode --stage patches $'a\e[2J\n\xc2\x9b\xff caf\xc3\xa9.png'
    contains stderr $'a\\x1b[2J\\x0a\\xc2\\x9b\\xff caf\xc3\xa9.png'
    equal "$(wc -l <stderr)" 1
}

run_tests "$@"
