#!/usr/bin/env bash
# glmvis serve, on loopback, with curl. tests/serve/ has the tests with Python's clients.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"
# shellcheck source=tests/cli/pdf.bash
source "$(dirname "$0")/pdf.bash"
unset GLMVIS_API_KEY

# until_true COMMAND...: waits for it to succeed.
until_true() {
    local end=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < end)) || fail "never true: $*"
        sleep 0.05
    done
}

has_started() { grep -q 'serving on' log || { kill -0 "$server" || fail "$(cat log)" && false; }; }

# start [OPTION...]: sets $server, $url and $port.
start() {
    need curl jq
    ! pkg-config --exists 'libmicrohttpd < 0.9.73' 2>/dev/null || skip 'libmicrohttpd is too old'
    : >log
    "$GLMVIS" serve -m "${weights:-$(stand_in)}" --port 0 "$@" 2>log &
    server=$!
    trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT
    until_true has_started
    url=$(grep -o 'http://.*' log)
    port=${url##*:}
}

# ends_with STATUS
ends_with() {
    local status=0
    wait "$server" || status=$?
    [[ $status == "$1" ]] || fail "the server ended with $status: $(cat log)"
}

stop() { kill -TERM "$server" && ends_with 0; }

# ask STATUS PATH [CURL OPTION...]: leaves the files `answer` and `headers`.
ask() {
    local status
    status=$(curl -gsS --noproxy '*' -o answer -D headers -w '%{http_code}' "${@:3}" "$url$2")
    [[ $status == "$1" ]] || fail "status $status, not $1, from ${*:2}: $(head -c 500 answer)"
}

# refused STATUS TEXT PATH [CURL OPTION...]
refused() {
    ask "$1" "${@:3}"
    jq -er '.error | select(.type) | .message' answer >message
    contains message "$2"
}

metric() { curl -sS --noproxy '*' "$url/metrics" | awk -v name="glmvis_$1" '$1 == name {print $2}'; }
metric_is() { [[ $(metric "$1") == "$2" ]]; }
data_url() { echo "data:image/x-portable-pixmap;base64,$(base64 -w0 "$1")"; }

# Opens descriptor 3, and sends a POST whose body is the file, or the first LENGTH bytes that it states.
# post_by_hand PATH FILE [LENGTH]
post_by_hand() {
    exec 3<>"/dev/tcp/127.0.0.1/$port"
    printf 'POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n' "$1" "$(stat -c %s "$2")" >&3
    head -c "${3:--0}" "$2" >&3
}

# With --min-tokens 200, this is seconds of work for a GPU.
write_long_request() {
    picture small.ppm 28 28
    jq -n --arg image "$(data_url small.ppm)" '{input: [range(2000) | $image]}' >long.json
}

# same_as_encode FILE QUERY OPTION...
same_as_encode() {
    ask 200 "/embed?$2" --data-binary "@$1"
    "$GLMVIS" encode -m "$(stand_in)" - "${@:3}" <"$1" >expected 2>stderr
    cmp answer expected
}

test_embed_answers_with_the_bytes_that_encode_writes() {
    start
    picture a.ppm 140 112
    same_as_encode a.ppm '' -f safetensors
    contains headers 'Glmvis-Grid-THW: 1,8,10'
    contains headers 'Glmvis-Shape: 20,4096'
    same_as_encode a.ppm 'format=npy&pool=mean&normalize&dtype=f16' -f npy --pool mean --normalize --dtype f16
    same_as_encode a.ppm 'format=raw&dtype=bf16&streams=3&max_tokens=6' -f raw --dtype bf16 --streams 3 --max-tokens 6
    same_as_encode a.ppm 'format=json&stage=block:0' -f json --stage block:0
    same_as_encode "$ROOT/docs/sample.jpg" 'stage=patches&max_tokens=50' -f safetensors --stage patches --max-tokens 50
    ask 200 '/embed?stage=patches&max_tokens=50' --data-binary "@$ROOT/docs/sample.jpg" -H 'Transfer-Encoding: chunked'
    cmp answer expected
    stop
}

test_a_clip_is_answered_as_encode_writes_it() {
    need ffmpeg ffprobe
    ffmpeg -nostdin -v error -f lavfi -i testsrc2=size=84x56:rate=4 -frames:v 12 a.mp4
    start --max-memory 8 --sglang
    same_as_encode a.mp4 '' -f safetensors
    contains headers 'Glmvis-Grid-THW: 3,4,6'
    refused 413 'max_tokens' '/embed?streams=64' --data-binary @a.mp4
    refused 400 'mm_items[0]' /encode -d "$(sglang_part a "$(data_url a.mp4)")"
    printf '#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n%s\n#EXT-X-ENDLIST\n' "$PWD/a.mp4" >playlist
    ask 400 /embed --data-binary @playlist
    # More than are opened at once.
    ask 200 '/embed?stage=patches&format=npy&dtype=f16' --data-binary @a.mp4
    curl -sS --noproxy '*' -Z --parallel-immediate --data-binary @a.mp4 -o '#1.answer' \
        "$url/embed?stage=patches&max_frames=[100-109]&format=npy&dtype=f16"
    equal "$(cat ./*.answer | md5sum)" "$(for _ in {1..10}; do cat answer; done | md5sum)"
    stop
}

test_a_document_gives_its_pages_in_turn() {
    need pdftoppm
    pdf a.pdf '/MediaBox [0 0 112 112]|9 9 50 50 re f' '/MediaBox [0 0 140 112]|0 0 9 9 re f'
    start --dpi 72 -f raw
    "$GLMVIS" encode -m "$(stand_in)" a.pdf/1 --dpi 72 -f raw >first 2>stderr
    "$GLMVIS" encode -m "$(stand_in)" a.pdf/2 --dpi 72 -f raw >second 2>stderr
    ask 200 /embed --data-binary @a.pdf
    cat first second | cmp - answer
    lacks headers Glmvis-Damage
    ask 200 '/embed?pages=2' --data-binary @a.pdf
    cmp answer second
    ask 200 '/embed?format=json&pool=mean' --data-binary @a.pdf
    equal "$(jq -c '[.shape, .pages[].grid_thw]' answer)" '[[2,4096],[1,8,8],[1,8,10]]'
    refused 400 'several pages' /v1/embeddings -d "{\"input\": \"$(data_url a.pdf)\"}"
    pdf damaged.pdf '/MediaBox [0 0 30 30]|/Lost gs 0 0 9 9 re f'
    ask 200 '/embed?format=json&pool=mean' --data-binary @damaged.pdf
    contains headers "Glmvis-Damage: $(jq -r .damage answer)"
    stop
}

test_options_set_defaults_that_a_query_overrides() {
    start --pool mean --normalize -f npy --max-tokens 4
    picture a.ppm 140 112
    same_as_encode a.ppm '' -f npy --pool mean --normalize --max-tokens 4
    same_as_encode a.ppm 'pool=none&normalize=false&max_tokens=99' -f npy
    stop
}

test_a_bad_file_fails_alone_among_concurrent_requests() {
    start -f raw
    local i clients=()
    for i in 1 2 3 4 5 6; do picture "in/$i.ppm" $((84 + 28 * (i % 3))) 112 "$i"; done
    "$GLMVIS" encode -m "$(stand_in)" in -f raw -o out 2>stderr
    head -c 500 in/1.ppm >in/7.ppm
    for i in 1 2 3 7 4 5 6; do
        curl -sS --noproxy '*' -w '%{http_code}' -o "$i.answer" --data-binary "@in/$i.ppm" "$url/embed" >"$i.status" &
        clients+=($!)
    done
    wait "${clients[@]}"
    for i in 1 2 3 4 5 6; do cmp "$i.answer" "out/$i.ppm.f32"; done
    equal "$(cat 7.status)" 400
    stop
}

test_mistakes_are_named() {
    start
    picture a.ppm 28 28
    refused 400 'did you mean max_tokens' '/embed?max_token=4' --data-binary @a.ppm
    refused 400 "dtype 'f8'" '/embed?dtype=f8' --data-binary @a.ppm
    refused 400 'npy cannot hold bf16' '/embed?dtype=bf16&format=npy' --data-binary @a.ppm
    refused 400 'more than' '/embed?min_tokens=9&max_tokens=4' --data-binary @a.ppm
    refused 400 'blocks 0 to 0' '/embed?stage=block:5' --data-binary @a.ppm
    refused 400 stage '/embed?stage=all' --data-binary @a.ppm
    refused 400 'NUL' '/embed?pool=mean%00x' --data-binary @a.ppm
    refused 400 'no option' '/embed?%ff%22%0d%0a=1' --data-binary @a.ppm
    refused 400 '--data-binary' /embed -F file=@a.ppm
    refused 400 '--data-binary' /embed -X POST
    refused 400 'uncompressed' /embed --data-binary @a.ppm -H 'Content-Encoding: gzip'
    refused 400 'only a POST' /health -X GET --data-binary @a.ppm
    refused 404 '/v1/embeddings' /embeddings -d '{}'
    refused 404 '--sglang' /encode -d '{}'
    refused 405 'takes POST' /embed
    contains headers 'Allow: POST'
    refused 400 'JSON object' /v1/embeddings -d '{"input": '
    refused 400 'embeds images' /v1/embeddings -d '{"input": "a cat"}'
    refused 400 'embeds images' /v1/embeddings -d '{"input": [[1, 2]]}'
    refused 400 'missing or empty' /v1/embeddings -d '{"input": []}'
    refused 400 'input[1]: ' /v1/embeddings -d "{\"input\": [\"$(data_url a.ppm)\", \"data:;base64,AAAA\"]}"
    refused 400 'stray character' /v1/embeddings -d '{"input": "data:image/png;base64,AA*A"}'
    refused 400 'cannot be cut' /v1/embeddings -d '{"dimensions": 256}'
    refused 400 'float or base64' /v1/embeddings -d '{"encoding_format": 1}'
    stop
}

test_a_request_names_no_path_and_no_url() {
    start --sglang
    picture a.ppm 28 28
    local name
    for name in "$PWD/a.ppm" "file://$PWD/a.ppm" "$url/health"; do
        refused 400 'no path or URL' /v1/embeddings -d "{\"input\": \"$name\"}"
        refused 400 'no path or URL' /encode -d "$(sglang_part a "$name")"
        ask 400 /embed -d "$name"
    done
    for name in model frames files_from output on_device; do
        refused 400 'no option' "/embed?$name=$PWD" --data-binary @a.ppm
    done
    equal "$(metric 'requests_total{route="/health",code="200"}')" ''
    stop
}

test_embeddings_are_pooled_and_normalised() {
    start --dtype f16 --stage embed
    picture a.ppm 112 112 1
    picture b.ppm 140 112 2
    "$GLMVIS" encode -m "$(stand_in)" a.ppm b.ppm --pool mean --normalize -f raw >expected 2>stderr
    echo "{\"model\": \"any\", \"input\": [\"$(data_url a.ppm)\", \"$(data_url b.ppm)\"]}" >floats.json
    jq '.encoding_format = "base64"' floats.json >base64.json
    ask 200 /v1/embeddings -d @base64.json
    equal "$(jq -c '[.data[].index, .usage.prompt_tokens]' answer)" '[0,1,36]'
    jq -r '.data[].embedding' answer | base64 -d | cmp - expected
    ask 200 /v1/embeddings -d @floats.json
    "$GLMVIS" encode -m "$(stand_in)" a.ppm b.ppm --pool mean --normalize 2>stderr | jq -c '.embedding[0]' >expected
    jq -c '.data[].embedding' answer | cmp - expected
    stop
}

test_health_models_and_metrics() {
    start
    picture a.ppm 140 112
    ask 200 /health
    ask 200 /health --head
    ask 200 '/embed?format=json&stage=embed' --data-binary @a.ppm
    local weights
    weights=$(jq .weights answer)
    ask 200 /v1/models
    equal "$(jq -c '.data[0] | [.weights, .stand_in]' answer)" "[$weights,true]"
    ask 400 /embed -d nonsense
    until_true metric_is 'requests_total{route="/embed",code="400"}' 1
    equal "$(metric 'request_duration_seconds_bucket{route="/embed",le="+Inf"}')" 1
    equal "$(metric tokens_total) $(metric inputs_total) $(metric queue_depth)" '20 1 0'
    until_true metric_is held_bytes 0
    stop
}

test_a_guard_that_would_not_work_keeps_it_from_starting() {
    GLMVIS_API_KEY='' expect 2 "$GLMVIS" serve --port 0
    contains stderr 'empty'
    expect 2 "$GLMVIS" serve --port 0 --api-key 'open sesame'
    lacks stderr sesame
    expect 2 "$GLMVIS" serve --port 0 --api-key sesame --sglang
    contains stderr 'cannot send a key'
    expect 2 "$GLMVIS" serve --port 0 --allow 127.0.0.1/33
    contains stderr 'expected an address'
}

test_a_taken_port_is_named() {
    start
    expect 2 "$GLMVIS" serve --port "$port"
    contains stderr "cannot listen on 127.0.0.1:$port"
    stop
}

test_a_key_is_needed_and_never_shown() {
    GLMVIS_API_KEY=other start --api-key sesame
    local wrong
    refused 401 'Bearer' /v1/models
    contains headers 'WWW-Authenticate: Bearer'
    for wrong in other sesam sesamesesame Sesame ''; do ask 401 /metrics -H "Authorization: Bearer $wrong"; done
    ask 200 /v1/models -H 'Authorization: bearer sesame' -H 'Host: encoder.test'
    ask 200 /health
    lacks "/proc/$server/cmdline" sesame
    stop
    lacks log sesame

    GLMVIS_API_KEY=other start
    ask 401 /embed -d x
    ask 200 /v1/models -H 'Authorization: Bearer other'
    stop
}

test_only_allowed_addresses_are_served() {
    start --allow 127.0.0.2/31 --allow 127.0.0.9 --api-key sesame --sglang
    local key=(-H 'Authorization: Bearer sesame')
    refused 403 127.0.0.4 /v1/models --interface 127.0.0.4 "${key[@]}"
    ask 200 /v1/models --interface 127.0.0.3 "${key[@]}"
    ask 401 /v1/models --interface 127.0.0.9
    ask 200 /scheduler_receive_url --interface 127.0.0.9 -d "$(sglang_rank a "127.0.0.2:$port")"
    ask 403 /scheduler_receive_url --interface 127.0.0.4 -d "$(sglang_rank b "127.0.0.4:$port")"
    stop
}

test_a_web_page_cannot_drive_it() {
    start
    picture a.ppm 28 28
    refused 403 'web pages' /embed --data-binary @a.ppm -H 'Origin: http://page.test' -H 'Content-Type: text/plain'
    refused 403 'web pages' /embed -X OPTIONS -H 'Origin: null'
    refused 403 'web pages' /health -H 'Sec-Fetch-Site: cross-site'
    refused 403 'localhost' /v1/models -H "Host: localhost.page.test:$port"
    ask 200 /v1/models -H "Host: localhost:$port" -H 'Sec-Fetch-Site: none'
    ask 200 /v1/models -H "Host: [::1]:$port"
    stop
}

test_sizes_past_a_limit_are_refused() {
    start --max-memory 8 --max-queue 3
    picture a.ppm 28 28
    head -c 1048577 /dev/zero >large
    refused 413 '1048576 bytes' /embed --data-binary @large -H 'Expect: 100-continue'
    refused 413 '1048576 bytes' /embed --data-binary @large -H 'Expect:'
    refused 413 '1048576 bytes' /embed --data-binary @large -H 'Transfer-Encoding: chunked'
    refused 413 'max_tokens' '/embed?min_tokens=100000&max_tokens=120000' --data-binary @a.ppm
    refused 413 'max_tokens' '/embed?streams=64' --data-binary @a.ppm
    refused 413 'limit is 3' /v1/embeddings -d '{"input": [1, 2, 3, 4]}'
    jq -nc '{input: [range(40000)]}' >values.json
    refused 413 'JSON values' /v1/embeddings -d @values.json
    equal "$(metric inputs_total)" 0
    until_true metric_is held_bytes 0
    stop
}

test_a_full_queue_says_so_and_a_client_that_leaves_frees_it() {
    start --max-queue 2000 --min-tokens 200
    write_long_request
    post_by_hand /v1/embeddings long.json
    until_true metric_is queue_depth 2000
    refused 503 'queue is full' '/embed?min_tokens=1' --data-binary @small.ppm
    contains headers 'Retry-After: 1'
    exec 3>&-
    until_true metric_is 'requests_total{route="/v1/embeddings",code="499"}' 1
    (($(metric inputs_total) < 2000)) || fail "the work went on"
    ask 200 '/embed?min_tokens=1' --data-binary @small.ppm
    stop
}

holds_more_than() { (($(metric held_bytes) > $1)); }

test_answers_that_nobody_reads_are_limited_and_dropped() {
    start --max-memory 128 --stage patches --min-tokens 3000 --timeout 5
    picture a.ppm 28 28
    post_by_hand /embed a.ppm
    exec 4<&3
    post_by_hand /embed a.ppm
    until_true holds_more_than 100000000
    refused 503 'memory' /embed --data-binary @a.ppm
    until_true metric_is held_bytes 0
    ask 200 '/embed?min_tokens=1' --data-binary @a.ppm
    stop
}

# Sends a byte now and then until the server has closed descriptor 3.
trickle() (
    trap '' PIPE
    for _ in {1..300}; do
        printf x >&3 2>/dev/null || return 0
        sleep 0.1
    done
    fail "the connection stayed open"
)

test_silent_and_trickling_clients_are_dropped() {
    start --timeout 1
    exec 3<>"/dev/tcp/127.0.0.1/$port"
    timeout 30 cat <&3
    exec 3<>"/dev/tcp/127.0.0.1/$port"
    printf 'GET /health HTTP/1.1\r\nName: ' >&3
    trickle
    picture a.ppm 28 28
    post_by_hand /embed a.ppm 10
    trickle
    stop
}

test_a_connection_past_the_limit_is_told_so() {
    ulimit -n 2048 || skip "too few descriptors"
    start
    local held
    for _ in {1..1024}; do exec {held}<>"/dev/tcp/127.0.0.1/$port"; done
    refused 503 '1024 connections' /v1/models
    exec {held}>&-
    until_true metric_is connections 1024
    stop
}

test_sigterm_finishes_what_was_accepted() {
    start -f raw --timeout 86400
    picture a.ppm 112 112
    ask 200 /embed --data-binary @a.ppm
    mv answer expected
    until_true metric_is held_bytes 0
    post_by_hand /nowhere a.ppm 100 # which is not accepted, and so not waited for
    exec 4<&3
    post_by_hand /embed a.ppm 100
    until_true metric_is held_bytes 100
    kill -TERM "$server"
    until_true grep -q stopping log
    refused 503 stopping /health
    refused 503 stopping /embed --data-binary @a.ppm
    tail -c +101 a.ppm >&3
    tail -c "$(stat -c %s expected)" <&3 | cmp - expected
    ends_with 0
}

# Weights that change break the encoder as a device's fault does.
test_a_broken_encoder_is_reported_and_ends_the_server() {
    cp -r "$(stand_in)" own
    weights=own start
    picture a.ppm 28 28
    post_by_hand /embed a.ppm 10 # which keeps it up for a moment
    until_true metric_is held_bytes 10
    touch own/*.safetensors
    refused 500 'has failed' '/embed?stage=embed' --data-binary @a.ppm
    refused 503 'has failed' /health
    ends_with 2
    contains log changed
}

# sglang_part ID ITEM [MORE JSON], and sglang_rank ID ADDRESS [COUNT]
sglang_part() { echo "{\"req_id\": \"$1\", \"modality\": \"IMAGE\", \"num_parts\": 1, \"part_idx\": 0, \"mm_items\": [\"$2\"]${3:-}}"; }
sglang_rank() { echo "{\"req_id\": \"$1\", \"receive_url\": \"$2\", \"receive_count\": ${3:-1}}"; }

test_sglang_pushes_only_to_the_address_that_asked() {
    start --sglang --timeout 1
    picture a.ppm 28 28
    refused 403 '127.0.0.2 is neither' /scheduler_receive_url -d "$(sglang_rank a "127.0.0.2:$port")"
    refused 400 'IP address' /scheduler_receive_url -d "$(sglang_rank a "localhost:$port")"
    refused 403 '127.0.0.2 is neither' /encode \
        -d "$(sglang_part b "$(data_url a.ppm)" ", \"prefill_host\": \"127.0.0.2\", \"embedding_port\": $port")"
    equal "$(jq -r .message answer)" "$(cat message)"
    refused 504 'a rank to register' /encode -d "$(sglang_part c "$(data_url a.ppm)")"
    until_true metric_is held_bytes 0
    stop
}

run_tests "$@"
