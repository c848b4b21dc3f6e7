#!/usr/bin/env bash
# glmvis pull against a mock hub on loopback, and finding the weights in the cache afterwards.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

unset HF_HUB_OFFLINE TRANSFORMERS_OFFLINE

SHARD=model-00062-of-00062.safetensors
COMMIT=0123456789abcdef0123456789abcdef01234567
REPOSITORY=cache/hub/models--zai-org--GLM-5.3-Flash
SNAPSHOT=$REPOSITORY/snapshots/$COMMIT

# blank_tower FILE: a sparse file of zeros with a stand-in's header, less the mark that keeps it out of the cache.
blank_tower() {
    local source
    source=$(stand_in 1)/model.safetensors
    mkdir -p "$(dirname "$1")"
    head -c "$((8 + $(od -An -N8 -tu8 "$source")))" "$source" | LC_ALL=C sed s/glmvis_synthetic/glmvis_all_zeros/ >"$1"
    truncate -r "$source" "$1"
}

# publish NAME TEXT: a small file, named by git's hash.
publish() {
    printf '%s' "$2" >"hub/$1"
    printf 'blob %d\0%s' "${#2}" "$2" | sha1sum >"hub/$1.hash"
}

publish_index() {
    publish model.safetensors.index.json \
        "{\"weight_map\": {\"lm_head.weight\": \"model-00001-of-00062.safetensors\", \"model.visual.downsample.bias\": \"$1\"}}"
}

# Serves hub/, logging to the file `requests`. Its shard is small and no tower, unless a test replaces it.
start_hub() {
    mkdir hub
    publish_index "$SHARD"
    publish config.json '{"model_type": "glm5_next", "vision_config": {"depth": 1}}'
    seq 200000 >"hub/$SHARD"
    sha256sum "hub/$SHARD" >"hub/$SHARD.hash"
    : >requests
    "$BUILD/tests/tools/mock_hub" hub >>requests &
    until [[ -s requests ]]; do kill -0 $! && sleep 0.02; done
    HF_ENDPOINT=$(head -n 1 requests)
    export HF_ENDPOINT HF_HOME=$PWD/cache no_proxy='*'
}

# The small shard arrives whole, and is then found to be no tower.
pull_small_shard() {
    expect 2 "$GLMVIS" pull
    contains stderr "neither a safetensors nor a GGUF file"
    cmp "hub/$SHARD" "$SNAPSHOT/$SHARD"
    equal "$(find cache -name '*.incomplete')" ""
}

test_after_pull_encode_needs_no_option() {
    start_hub
    blank_tower "hub/$SHARD"
    sha256sum "hub/$SHARD" >"hub/$SHARD.hash"
    picture image.ppm 28 28
    expect 2 "$GLMVIS" encode image.ppm --device cpu -o out.raw
    contains stderr "run \`glmvis pull\`"

    HF_ENDPOINT=$HF_ENDPOINT/ expect 0 "$GLMVIS" pull
    equal "$(cat stdout)" "$PWD/$SNAPSHOT"
    contains stderr "downloading $SHARD"
    equal "$(cat "$REPOSITORY/refs/main")" "$COMMIT"
    equal "$(readlink "$SNAPSHOT/$SHARD")" "../../blobs/$(head -c 64 "hub/$SHARD.hash")"
    contains requests "hub GET /zai-org/GLM-5.3-Flash/resolve/$COMMIT/$SHARD"
    lacks requests model-00001
    expect 0 "$GLMVIS" encode image.ppm --device cpu -o out.raw
    equal "$(stat -c %s out.raw)" $((16 * 4096 * 4))
}

test_a_second_pull_fetches_only_what_is_damaged() {
    start_hub
    pull_small_shard
    : >requests
    pull_small_shard
    lacks requests GET
    echo damage >>"$SNAPSHOT/$SHARD"
    pull_small_shard
    contains stderr "the cached copy is damaged"
    equal "$(grep -c '^hub GET' requests)" 1
}

test_a_dropped_connection_is_resumed() {
    start_hub
    echo 300000 >"hub/$SHARD.drop"
    pull_small_shard
    contains requests "storage GET /signed/$SHARD token=none from=300000"
}

test_the_next_run_resumes() {
    start_hub
    echo 300000 >"hub/$SHARD.drop"
    echo 410 >"hub/$SHARD.status"
    expect 2 "$GLMVIS" pull
    contains stderr "answered 410"
    contains stderr "will resume"
    [[ ! -e $SNAPSHOT/$SHARD && ! -e $REPOSITORY/refs/main ]]
    expect 2 "$GLMVIS" info
    contains stderr "needs the shard $SHARD"
    rm "hub/$SHARD.status"
    : >requests
    pull_small_shard
    equal "$(grep '^storage GET' requests)" "storage GET /signed/$SHARD token=none from=300000"
}

test_a_busy_hub_is_asked_again_when_it_says() {
    start_hub
    printf '%s\n' '503 Server: mock' '500 Server: mock' '429 Retry-After: 0' \
        '503 Retry-After: Wed, 21 Oct 2015 07:28:00 GMT' '429 ratelimit: "resolvers";r=0;t=2' >hub/busy
    echo '429 retry-after: 1' >hub/storage-busy
    local start=$SECONDS
    pull_small_shard
    equal "$(grep -o 'retry .*' stderr | cut -d ' ' -f 2,6 | paste -sd ,)" '1 1,2 2,3 1,4 1,5 3,1 2'
    ((SECONDS - start >= 10))
    lacks stderr resuming # the error's text is no part of the file
}

test_a_hub_that_stays_busy_is_given_up() {
    start_hub
    printf '503 Retry-After: 0\n%.0s' {1..7} >hub/busy
    expect 2 "$GLMVIS" pull
    contains stderr "answered 503 (an error); try again later"
    equal "$(grep -c '^hub' requests)" 6
    echo '429 Retry-After: 86400' >hub/busy
    expect 2 "$GLMVIS" pull
    contains stderr "it asks for 1440 minutes"
}

test_a_hub_that_cannot_be_reached_is_reported_at_once() {
    start_hub
    kill $!
    wait $! || true
    expect 2 "$GLMVIS" pull
    contains stderr "check the network"
    lacks stderr retry
}

test_offline_takes_only_what_is_cached() {
    start_hub
    : >requests
    local setting
    for setting in HF_HUB_OFFLINE=1 HF_HUB_OFFLINE=True TRANSFORMERS_OFFLINE=yes; do
        expect 2 env "$setting" "$GLMVIS" pull
        contains stderr "unset ${setting%=*}"
    done
    blank_tower "$SNAPSHOT/$SHARD"
    HF_HUB_OFFLINE=on expect 0 "$GLMVIS" pull
    equal "$(cat stdout requests)" "$PWD/$SNAPSHOT"
    rm -r cache
    HF_HUB_OFFLINE=0 TRANSFORMERS_OFFLINE=1 pull_small_shard
}

test_any_leftover_part_ends_in_the_right_file() {
    start_hub
    local size
    for size in 1000 "$(stat -c %s "hub/$SHARD")" 2000000; do
        rm -rf cache
        mkdir -p "$REPOSITORY/blobs"
        truncate -s "$size" "$REPOSITORY/blobs/$(head -c 64 "hub/$SHARD.hash").glmvis.incomplete"
        pull_small_shard
    done
}

test_a_server_without_ranges_starts_over() {
    start_hub
    touch hub/no-ranges
    echo 300000 >"hub/$SHARD.drop"
    pull_small_shard
}

test_a_wrong_hash_is_discarded() {
    start_hub
    echo more >>"hub/$SHARD"
    expect 2 "$GLMVIS" pull
    contains stderr "the hub reports $(head -c 64 "hub/$SHARD.hash")"
    equal "$(find cache -size +100k)" ""
    rm -r cache
    echo >>hub/config.json
    expect 2 "$GLMVIS" pull
    contains stderr "config.json: the download has the hash"
}

test_the_token_goes_to_the_hub_alone() {
    start_hub
    echo hf_right >hub/token
    expect 2 "$GLMVIS" pull
    contains stderr "401"
    contains stderr "set HF_TOKEN"
    HF_TOKEN=hf_wrong expect 2 "$GLMVIS" pull
    contains stderr "check that your token"
    lacks stderr hf_wrong
    HF_TOKEN=$'hf_right\r\n' pull_small_shard
    contains requests "hub GET /api/resolve-cache/config.json token=hf_right"
    contains requests "storage GET"
    equal "$(grep '^storage' requests | grep -vc token=none)" 0
    rm -r cache/hub
    echo hf_right >cache/token
    pull_small_shard
}

test_a_missing_file_is_named() {
    start_hub
    rm "hub/$SHARD"
    expect 2 "$GLMVIS" pull
    contains stderr "$SHARD: the hub answered 404"
}

test_names_from_the_hub_stay_in_the_cache() {
    start_hub
    local name
    for name in ../../../../../escaped "$PWD/escaped" .. 'a?b' ''; do
        publish_index "$name"
        expect 2 "$GLMVIS" pull
        contains stderr "not a plain file name"
    done
    publish_index "$SHARD"
    echo ../../../../escaped >hub/commit
    expect 2 "$GLMVIS" pull
    contains stderr "no valid hash and commit"
    rm hub/commit
    echo ../../../../escaped >hub/config.json.hash
    expect 2 "$GLMVIS" pull
    contains stderr "no valid hash and commit"
    equal "$(find . -name 'escaped*')" ""
    lacks requests escaped
}

test_refused_settings_cost_no_download() {
    start_hub
    publish processor_config.json '{"image_processor": {"patch_size": 16}}'
    expect 2 "$GLMVIS" pull
    contains stderr "patch_size to 16"
    lacks requests "$SHARD"
}

test_two_pulls_at_once_take_turns() {
    start_hub
    "$GLMVIS" pull 2>other &
    pull_small_shard
    wait $! || contains other "neither a safetensors nor a GGUF file"
    equal "$(grep -c '^storage GET' requests)" 1
}

test_the_cache_is_found_by_each_variable() {
    blank_tower "home/.cache/huggingface/hub/${SNAPSHOT#cache/hub/}/$SHARD"
    local setting
    for setting in HOME="$PWD/home" XDG_CACHE_HOME="$PWD/home/.cache" HF_HOME="$PWD/home/.cache/huggingface" \
        HF_HUB_CACHE="$PWD/home/.cache/huggingface/hub"; do
        expect 0 env -u HF_HOME HOME="$PWD" "$setting" "$GLMVIS" info --device cpu
        contains stdout "$COMMIT"
    done
}

test_an_older_snapshot_serves_when_the_latest_has_no_tower() {
    export HF_HOME=$PWD/cache
    blank_tower "$SNAPSHOT/$SHARD"
    mkdir -p "$REPOSITORY/refs" "$REPOSITORY/snapshots/ffff"
    printf ffff >"$REPOSITORY/refs/main"
    expect 0 "$GLMVIS" info --device cpu
    contains stdout "$COMMIT"
    blank_tower "$REPOSITORY/snapshots/ffff/$SHARD"
    expect 0 "$GLMVIS" info --device cpu
    contains stdout snapshots/ffff
}

test_stand_in_weights_are_never_taken_from_the_cache() {
    export HF_HOME=$PWD/cache
    mkdir -p "$SNAPSHOT"
    ln -s "$(stand_in 1)/model.safetensors" "$SNAPSHOT/$SHARD"
    picture image.ppm 28 28
    expect 2 "$GLMVIS" encode image.ppm --device cpu -o out.raw
    contains stderr "used only when they are named"
    GLMVIS_MODEL=$SNAPSHOT expect 0 "$GLMVIS" encode image.ppm --device cpu -o out.raw
    contains stderr "holds stand-in weights"
}

run_tests "$@"
