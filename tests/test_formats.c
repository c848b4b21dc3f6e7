// The formats' values, read back from what they write.
#include "encoder/formats/format.h"
#include "tests/check.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 101, COUNT = ROWS * OUT_WIDTH };

static float values[COUNT];

// Writes the rows in two parts, as a video's are, and returns the file's bytes with a NUL after them.
static char *written(const format *kind, const encode_settings *settings, size_t rows, size_t *size) {
    const description what = {.path = "a.png", .grid = {1, 2, 2}, .rows = rows, .columns = OUT_WIDTH, .images = 1};
    FILE *file = tmpfile();
    output out = {kind, settings, &what, fileno(file), "a file", .start = AT_POSITION};
    failure why;
    const bool complete = output_begin(&out, &why) && output_rows(&out, values, 1, &why) &&
                          output_rows(&out, values + OUT_WIDTH, rows - 1, &why) && output_end(&out, NULL, &why);
    char *bytes = calloc(out.bytes + 1, 1);
    *size = complete ? pread(out.descriptor, bytes, out.bytes + 1, 0) : 0;
    fclose(file);
    return bytes;
}

static void fill_with_any_finite_floats(void) {
    const float edges[] = {0, -0.f, FLT_MAX,          -FLT_MAX,     FLT_MIN, -FLT_TRUE_MIN,
                           1, 1e9f, -0.000123456789f, 7.038531e-26f};
    for (size_t i = 0; i < COUNT; i++) {
        const uint32_t bits = random_bits();
        memcpy(&values[i], &bits, sizeof bits);
        if (!isfinite(values[i]) || i % 2) values[i] = random_normal();
    }
    memcpy(values, edges, sizeof edges);
}

static bool is_row(const cJSON *array, size_t row) {
    size_t column = 0;
    for (const cJSON *number = array->child; number && column < OUT_WIDTH; number = number->next, column++) {
        const float found = (float)number->valuedouble, expected = values[row * OUT_WIDTH + column];
        if (!cJSON_IsNumber(number) || found != expected || !signbit(found) != !signbit(expected)) return false;
    }
    return cJSON_GetArraySize(array) == OUT_WIDTH;
}

// Counts the rows that are right, with all their copies.
static size_t right_json_rows(int streams, size_t rows) {
    size_t size, right = 0, row = 0;
    char *text = written(&json_format, &(encode_settings){.streams = streams}, rows, &size);
    cJSON *object = cJSON_Parse(text);
    const cJSON *array;
    cJSON_ArrayForEach(array, cJSON_GetObjectItem(object, "embedding")) {
        int copies = 0;
        for (const cJSON *copy = array->child; streams && copy; copy = copy->next) copies += is_row(copy, row);
        right += streams ? copies == streams : is_row(array, row);
        row++;
    }
    cJSON_Delete(object);
    free(text);
    return right;
}

TEST(json_numbers_read_back_to_the_same_floats) {
    fill_with_any_finite_floats();
    CHECK(right_json_rows(0, ROWS) == ROWS, "a row differs");
}

TEST(json_nests_the_copies_of_each_row) {
    fill_with_any_finite_floats();
    for (int streams = 1; streams <= 3; streams++) CHECK(right_json_rows(streams, 7) == 7, "%d streams", streams);
}

TEST(npy_holds_its_shape_and_the_copies_of_each_row) {
    enum { STREAMS = 3, HEADER = 128, ROW_BYTES = OUT_WIDTH * sizeof(float) };
    fill_with_any_finite_floats();
    size_t size;
    char *bytes = written(&npy_format, &(encode_settings){.streams = STREAMS}, ROWS, &size);
    const char header[] = "\x93NUMPY\1\0v\0{'descr': '<f4', 'fortran_order': False, 'shape': (101, 3, 4096), } ";
    bool right = size == HEADER + STREAMS * sizeof values && !memcmp(bytes, header, sizeof header - 1) &&
                 bytes[HEADER - 1] == '\n';
    for (size_t line = 0; right && line < (size_t)ROWS * STREAMS; line++)
        right = !memcmp(bytes + HEADER + line * ROW_BYTES, (char *)values + line / STREAMS * ROW_BYTES, ROW_BYTES);
    free(bytes);
    CHECK(right, "the file differs");
}
