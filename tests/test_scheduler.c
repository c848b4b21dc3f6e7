// The library as a program uses it: many threads, mixed options, cancelling, closing and forking. It runs on the GPU if
// there is one.
#include "encoder/glmvis.h"
#include "tests/check.h"
#include "weights/checkpoint.h"
#include "weights/stand_in.h"

#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAIRS(...) ((const char *const[]){__VA_ARGS__, NULL})

static file_path folder;
static unsigned char noise[1 << 22];

static void remove_weights(void) {
    remove(path_in(folder.text, "model.safetensors").text);
    remove(path_in(folder.text, "config.json").text);
    remove(folder.text);
}

static void *required(void *pointer, const glmvis_error *error) {
    if (pointer) return pointer;
    printf("  %s\n", error->message);
    exit(2);
}

static glmvis_encoder *open_encoder(void) {
    if (!folder.text[0]) {
        folder = path_in(getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir, "glmvis-test-XXXXXX");
        const stand_in_options small = {.depth = 1, .qk_gain = DEFAULT_QK_GAIN};
        if (!mkdtemp(folder.text) || atexit(remove_weights) || !stand_in_write(folder.text, &small, &(failure){0}))
            exit(2);
        for (size_t i = 0; i < sizeof noise; i++) noise[i] = random_bits() >> 24;
    }
    glmvis_error error;
    return required(glmvis_open(PAIRS("model", folder.text, "threads", "3"), &error), &error);
}

static glmvis_options *options_of(const char *const *pairs) {
    glmvis_error error;
    return required(glmvis_options_parse(pairs, &error), &error);
}

static glmvis_request *submit(glmvis_encoder *encoder, glmvis_input input, const glmvis_options *options) {
    glmvis_error error;
    return required(glmvis_submit(encoder, &input, options, &error), &error);
}

static glmvis_result *collect(glmvis_request *request) {
    glmvis_error error;
    return required(glmvis_collect(request, -1, &error), &error);
}

static glmvis_result *encode(glmvis_encoder *encoder, glmvis_input input, const char *const *pairs) {
    glmvis_error error;
    glmvis_options *options = options_of(pairs);
    glmvis_result *result = glmvis_encode(encoder, &input, options, &error);
    glmvis_options_free(options);
    return required(result, &error);
}

static glmvis_input image(int seed) { return glmvis_rgb(noise + seed, 28 * (1 + seed % 3), 28 * (1 + seed % 2)); }

static glmvis_input clip(int frames) {
    glmvis_input input = glmvis_rgb(noise, 56, 28);
    input.frames = frames;
    return input;
}

static size_t bytes_of(const glmvis_result *result) {
    return result->rows * result->columns * (result->dtype == GLMVIS_F32 ? 4 : 2);
}

static bool same(const glmvis_result *a, const glmvis_result *b) {
    return bytes_of(a) == bytes_of(b) && !memcmp(a->values, b->values, bytes_of(a));
}

enum { CASES = 10, THREADS = 5 };

static const char *const CHOICES[][9] = {
    {"min_tokens", "1", "stage", "embed"},
    {"min_tokens", "1", "stage", "embed", "pool", "mean", "dtype", "f16"},
    {"min_tokens", "1", "stage", "embed", "normalize", "true", "dtype", "bf16"},
    {"min_tokens", "1", "stage", "block:0"},
    {"min_tokens", "1", "stage", "patches"},
};

static glmvis_input case_input(int i) { return i < CASES - 3 ? image(i) : clip(i); }
static const char *const *case_options(int i) { return CHOICES[i % 5]; }

typedef struct {
    glmvis_encoder *encoder;
    glmvis_result **expected;
    int first, wrong;
} caller;

// Submits every case, gives up some at once or halfway, and collects the rest backwards.
static void *call_repeatedly(void *context) {
    caller *self = context;
    for (int round = 0; round < 6; round++) {
        glmvis_request *requests[CASES];
        for (int i = 0; i < CASES; i++) {
            glmvis_options *options = options_of(case_options(i));
            requests[i] = submit(self->encoder, case_input(i), options);
            glmvis_options_free(options);
        }
        for (int i = CASES - 1; i >= 0; i--) {
            if ((i + round + self->first) % 4) {
                glmvis_result *result = collect(requests[i]);
                self->wrong += !same(result, self->expected[i]);
                glmvis_result_free(result);
            }
            glmvis_request_free(requests[i]);
        }
    }
    return NULL;
}

TEST(threads_with_mixed_options_on_two_encoders_get_the_bits_of_lone_calls) {
    glmvis_encoder *encoders[] = {open_encoder(), open_encoder()};
    glmvis_result *expected[CASES];
    for (int i = 0; i < CASES; i++) expected[i] = encode(encoders[0], case_input(i), case_options(i));
    pthread_t threads[THREADS];
    caller callers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        callers[i] = (caller){encoders[i % 2], expected, i, 0};
        pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) glmvis_close(encoders[i]);
    for (int i = 0; i < CASES; i++) glmvis_result_free(expected[i]);
    for (int i = 0; i < THREADS; i++) CHECK(callers[i].wrong == 0, "thread %d got %d wrong", i, callers[i].wrong);
}

TEST(a_path_its_bytes_and_its_pixels_agree_and_outlive_the_encoder) {
    enum { WIDTH_PIXELS = 60, HEIGHT_PIXELS = 30, SAMPLES = 3 * WIDTH_PIXELS * HEIGHT_PIXELS };
    glmvis_encoder *encoder = open_encoder();
    char file[SAMPLES + 32];
    const int header = snprintf(file, sizeof file, "P6 %d %d 255\n", WIDTH_PIXELS, HEIGHT_PIXELS);
    memcpy(file + header, noise, SAMPLES);
    const file_path path = path_in(folder.text, "a.ppm");
    FILE *out = fopen(path.text, "we");
    fwrite(file, 1, header + SAMPLES, out);
    fclose(out);
    glmvis_result *results[] = {encode(encoder, glmvis_path(path.text), NULL),
                                encode(encoder, glmvis_bytes(file, header + SAMPLES), NULL),
                                encode(encoder, glmvis_rgb(noise, WIDTH_PIXELS, HEIGHT_PIXELS), NULL)};
    remove(path.text);
    const glmvis_info *info = glmvis_describe(encoder);
    CHECK(info->stand_in && strlen(info->fingerprint) == 16 && strstr(info->notices[0], "stand-in"), "the description");
    glmvis_close(encoder);
    const glmvis_result *first = results[0];
    CHECK(first->width == 60 && first->height == 30 && first->device == -1 && first->columns == 4096, "its sizes");
    CHECK(first->rows >= 16 && (int)first->rows == first->grid_thw[1] * first->grid_thw[2] / 4, "%zu", first->rows);
    CHECK(same(first, results[1]) && same(first, results[2]), "they differ");
    for (int i = 0; i < 3; i++) glmvis_result_free(results[i]);
}

TEST(a_clip_is_the_same_whole_in_parts_and_pooled) {
    glmvis_encoder *encoder = open_encoder();
    glmvis_result *whole = encode(encoder, clip(7), CHOICES[0]);
    CHECK(whole->media == GLMVIS_VIDEO && whole->grid_thw[0] == 4 && whole->times[3] == 3, "%d", whole->grid_thw[0]);
    glmvis_options *options = options_of(PAIRS("min_tokens", "1", "stage", "embed", "in_parts", "true"));
    glmvis_request *request = submit(encoder, clip(7), options);
    for (size_t i = 0; i < 4; i++) {
        glmvis_result *part = collect(request);
        CHECK(part->total_rows == whole->rows && part->rows == whole->rows / 4 && part->is_last == (i == 3), "%zu", i);
        CHECK(!memcmp(part->values, (char *)whole->values + i * bytes_of(part), bytes_of(part)), "part %zu", i);
        glmvis_result_free(part);
    }
    glmvis_error error;
    CHECK(!glmvis_collect(request, -1, &error) && error.kind == GLMVIS_BAD_REQUEST, "a fifth part");

    glmvis_result *pooled = encode(encoder, clip(7), PAIRS("min_tokens", "1", "stage", "embed", "pool", "mean"));
    float mean[1024] = {0};
    for (size_t i = 0; i < whole->rows * 1024; i++) mean[i % 1024] += ((float *)whole->values)[i] / (float)whole->rows;
    CHECK(pooled->rows == 1 && relative_l2(pooled->values, mean, 1024) < 1e-6, "the mean");
    glmvis_request_free(request);
    glmvis_options_free(options);
    glmvis_result_free(pooled);
    glmvis_result_free(whole);
    glmvis_close(encoder);
}

// Nothing collects the long clip, so it can never end first.
TEST(an_image_does_not_wait_for_an_earlier_clip) {
    glmvis_encoder *encoder = open_encoder();
    glmvis_options *options = options_of(PAIRS("min_tokens", "200000", "stage", "embed", "in_parts", "true"));
    glmvis_request *long_clip = submit(encoder, clip(800), options);
    glmvis_result_free(collect(long_clip));
    glmvis_result *small = encode(encoder, image(0), CHOICES[0]);
    CHECK(small->rows == 4, "%zu rows", small->rows);
    glmvis_result_free(small);
    glmvis_request_free(long_clip);
    glmvis_options_free(options);
    glmvis_close(encoder);
}

static atomic_int decoded, released;

static void count_release(void *context, int was_decoded) {
    (void)context;
    decoded += was_decoded;
    released++;
}

TEST(work_stops_while_nothing_is_collected_and_any_order_then_ends) {
    enum { COUNT = 120, RESULT_MEGABYTES = 20 }; // 1,120 tokens of patches, so that 76 fill the budget
    glmvis_encoder *encoder = open_encoder();
    glmvis_options *options = options_of(PAIRS("stage", "patches"));
    glmvis_input input = glmvis_rgb(noise, 40 * 28, 28 * 28);
    input.release = count_release;
    decoded = 0;
    released = 0;
    glmvis_request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) requests[i] = submit(encoder, input, options);
    while (decoded < 76) usleep(1000);
    glmvis_result_free(collect(requests[COUNT - 1]));
    usleep(200000);
    CHECK(decoded == 77, "%d results of %d MB were made", decoded, RESULT_MEGABYTES);
    glmvis_error error;
    CHECK(!glmvis_collect(requests[COUNT - 2], 0, &error) && error.kind == GLMVIS_NOT_READY, "%s", error.message);
    for (int i = COUNT - 1; i >= 0; i--) glmvis_request_free(requests[i]);
    CHECK(released == COUNT, "%d inputs were released", released);
    glmvis_options_free(options);
    glmvis_close(encoder);
}

static int thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static int fetch_when_told(void *context, const void **bytes, size_t *size, glmvis_error *error) {
    (void)error;
    while (!*(atomic_bool *)context) usleep(1000);
    *bytes = noise;
    *size = 0;
    return 0;
}

static void *cancel_soon(void *request) {
    usleep(20000);
    glmvis_cancel(request);
    return NULL;
}

TEST(cancelling_ends_a_wait_and_closing_ends_every_thread) {
    glmvis_close(open_encoder()); // a GPU's driver keeps threads of its own
    usleep(100000);
    const int before = thread_count();
    glmvis_encoder *encoder = open_encoder();
    atomic_bool told = false;
    const glmvis_input stuck = {.struct_size = sizeof stuck, .fetch = fetch_when_told, .context = &told};
    glmvis_request *waited = submit(encoder, stuck, NULL);
    glmvis_error error;
    CHECK(!glmvis_collect(waited, 0.01, &error) && error.kind == GLMVIS_NOT_READY, "%s", error.message);
    pthread_t other;
    pthread_create(&other, NULL, cancel_soon, waited);
    CHECK(!glmvis_collect(waited, -1, &error) && error.kind == GLMVIS_CANCELLED, "%s", error.message);
    pthread_join(other, NULL);
    told = true;
    glmvis_request_free(waited);

    glmvis_options *options = options_of(PAIRS("min_tokens", "200000", "stage", "embed", "in_parts", "true"));
    glmvis_request *unfinished = submit(encoder, clip(800), options);
    glmvis_result_free(collect(unfinished));
    glmvis_close(encoder);
    CHECK(!glmvis_collect(unfinished, -1, &error) && error.kind == GLMVIS_CANCELLED, "%s", error.message);
    glmvis_request_free(unfinished);
    glmvis_options_free(options);
    // A joined thread may linger in the list for a moment.
    for (int i = 0; i < 2000 && thread_count() > before; i++) usleep(1000);
    CHECK(thread_count() <= before, "%d threads are left", thread_count() - before);
}

TEST(a_forked_child_gets_an_error) {
    glmvis_encoder *encoder = open_encoder();
    glmvis_result *earlier = encode(encoder, image(1), CHOICES[0]);
    const float value = *(float *)earlier->values;
    glmvis_request *request = submit(encoder, image(1), NULL);
    const pid_t child = fork();
    if (child == 0) {
        glmvis_error first, second;
        const glmvis_input input = image(1);
        const bool refused = !glmvis_encode(encoder, &input, NULL, &first) && strstr(first.message, "fork") &&
                             !glmvis_collect(request, -1, &second) && second.kind == GLMVIS_BAD_REQUEST;
        glmvis_request_free(request);
        glmvis_close(encoder);
        _exit(!refused || *(float *)earlier->values != value);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child's status is %d", status);
    glmvis_result *later = encode(encoder, image(1), CHOICES[0]);
    CHECK(same(earlier, later), "the fork disturbed the parent");
    glmvis_result_free(later);
    glmvis_result_free(earlier);
    glmvis_request_free(request);
    glmvis_close(encoder);
}

static void check_error(const void *returned, const glmvis_error *error, glmvis_error_kind kind, const char *text) {
    CHECK(!returned, "it succeeded, where '%s' was expected", text);
    CHECK(error->kind == kind && strstr(error->message, text) && !strstr(error->message, "--"), "kind %d: %s",
          error->kind, error->message);
}

static void check_refusal(glmvis_encoder *encoder, glmvis_input input, const char *const *pairs, glmvis_error_kind kind,
                          const char *text) {
    glmvis_error error;
    glmvis_options *options = options_of(pairs);
    check_error(glmvis_encode(encoder, &input, options, &error), &error, kind, text);
    glmvis_options_free(options);
}

TEST(an_error_has_its_kind_and_names_no_flag) {
    glmvis_encoder *encoder = open_encoder();
    glmvis_error error;
    check_error(glmvis_open(PAIRS("model", "/no/such"), &error), &error, GLMVIS_BAD_WEIGHTS, "/no/such");
    check_error(glmvis_open(PAIRS("model", folder.text, "device", "cuda:999"), &error), &error, GLMVIS_DEVICE_FAILED,
                "");
    check_error(glmvis_open(PAIRS("pool", "mean"), &error), &error, GLMVIS_BAD_REQUEST, "no option pool");
    check_error(glmvis_options_parse(PAIRS("max_token", "9"), &error), &error, GLMVIS_BAD_REQUEST, "mean max_tokens?");
    check_error(glmvis_options_parse(PAIRS("dtype", "f8"), &error), &error, GLMVIS_BAD_REQUEST, "expected f32");
    check_error(glmvis_options_parse(PAIRS("normalize"), &error), &error, GLMVIS_BAD_REQUEST, "needs a value");
    check_error(glmvis_options_parse(PAIRS("min_tokens", "9", "max_tokens", "8"), &error), &error, GLMVIS_BAD_REQUEST,
                "min_tokens 9");
    check_refusal(encoder, image(0), PAIRS("stage", "block:1"), GLMVIS_BAD_REQUEST, "blocks 0 to 0");
    check_refusal(encoder, (glmvis_input){0}, NULL, GLMVIS_BAD_REQUEST, "must start as");
    check_refusal(encoder, glmvis_path(NULL), NULL, GLMVIS_BAD_REQUEST, "exactly one");
    check_refusal(encoder, glmvis_path("/no/such.png"), NULL, GLMVIS_BAD_INPUT, "No such file");
    check_refusal(encoder, glmvis_bytes("<html>", 6), NULL, GLMVIS_BAD_INPUT, "HTML");
    check_refusal(encoder, glmvis_rgb(noise, 0, 5), NULL, GLMVIS_BAD_INPUT, "no pixels");
    check_refusal(encoder, image(0), PAIRS("min_tokens", "200000", "max_tokens", "400000"), GLMVIS_BAD_INPUT,
                  "max_tokens");
    glmvis_result_free(encode(encoder, image(0), CHOICES[0]));
    glmvis_close(encoder);
}
