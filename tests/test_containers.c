// Seeded properties of the safetensors and GGUF parsers, on small random files.
#include "tests/check.h"
#include "tests/fuzz/container.h"
#include "tests/weight_files.h"

enum { MOST_TENSORS = 6, ROUNDS = 200 };

typedef struct {
    planned_tensor tensors[MOST_TENSORS];
    int count;
    uint8_t bytes[1 << 17];
    size_t size, header_size;
} sample;

static void draw_sample(sample *out, bool is_gguf) {
    out->count = 1 + (int)(random_bits() % MOST_TENSORS);
    for (int i = 0; i < out->count; i++) {
        planned_tensor *next = &out->tensors[i];
        *next = (planned_tensor){.type = random_bits() % (is_gguf ? 4 : 3), .shape.rank = 1 + (int)(random_bits() % 5)};
        snprintf(next->name, sizeof next->name, OFFICIAL_PREFIX "%s", table_entries()[random_bits() % 40].name);
        for (int side = 0; side < next->shape.rank; side++) next->shape.sides[side] = 1 + random_bits() % 3;
        if (next->type == TYPE_Q8_0) next->shape.sides[next->shape.rank - 1] *= Q8_VALUES;
    }
    const planned_key keys[] = {{"general.architecture", .text = "glm5-next-vision"},
                                {"general.alignment", .number = 32},
                                {"glm5-next-vision.image.mean", .colour = (float[])PIXEL_MEAN},
                                {"glm5-next-vision.swiglu_limit", .number = 2.5},
                                {0}};
    FILE *file = fmemopen(out->bytes, sizeof out->bytes, "w");
    out->size = is_gguf ? write_gguf_header(file, keys, out->tensors, out->count)
                        : write_safetensors_header(file, out->tensors, out->count);
    out->header_size = out->tensors[0].offset;
    fclose(file);
}

// On the heap and of the exact size, so that the sanitizers see a read past the end.
static uint8_t *copy_of(const sample *drawn, size_t size) {
    return memcpy(malloc(size ? size : 1), drawn->bytes, size);
}

static bool agrees(const container *contents, const sample *drawn) {
    bool same = contents->count == (size_t)drawn->count;
    for (int i = 0; same && i < drawn->count; i++) {
        const stored_tensor *found = &contents->tensors[i];
        const planned_tensor *planned = &drawn->tensors[i];
        same = strcmp(found->name, planned->name) == 0 && found->readable && found->type == planned->type &&
               found->shape.rank == planned->shape.rank &&
               memcmp(found->shape.sides, planned->shape.sides, sizeof found->shape.sides) == 0 &&
               contents->data + found->offset == drawn->bytes + planned->offset;
    }
    return same;
}

static sample drawn;

TEST(what_was_written_is_read_back) {
    for (int round = 0; round < ROUNDS; round++) {
        draw_sample(&drawn, round % 2);
        failure why = {.text = "other tensors"};
        container contents;
        const bool same = container_parse(&contents, drawn.bytes, drawn.size, &why) && agrees(&contents, &drawn);
        container_free(&contents);
        CHECK(same, "round %d: %s", round, why.text);
    }
}

TEST(every_cut_is_refused_as_a_cut) {
    for (int round = 0; round < 20; round++) {
        draw_sample(&drawn, round % 2);
        for (size_t size = 0; size < drawn.size; size++) {
            failure why;
            container contents;
            uint8_t *file = copy_of(&drawn, size);
            const bool parsed = container_parse(&contents, file, size, &why);
            container_free(&contents);
            free(file);
            CHECK(!parsed, "round %d: %zu of %zu bytes were accepted", round, size, drawn.size);
            CHECK(size <= 8 || strstr(why.text, "cut short"), "round %d, %zu bytes: %s", round, size, why.text);
        }
    }
}

TEST(a_damaged_header_never_leads_outside_the_file) {
    static const uint8_t telling[] = {0, 1, 0x7f, 0x80, 0xff, '9', '-', 'e', '"', '[', '}'};
    for (int round = 0; round < 100 * ROUNDS; round++) {
        if (round % 100 == 0) draw_sample(&drawn, round / 100 % 2);
        uint8_t *file = copy_of(&drawn, drawn.size);
        for (uint32_t changes = 1 + random_bits() % 3; changes > 0; changes--)
            file[random_bits() % drawn.header_size] =
                round % 2 ? random_bits() : telling[random_bits() % sizeof telling];
        const bool handled = container_is_handled(file, drawn.size);
        free(file);
        CHECK(handled, "round %d", round);
    }
}

TEST(wrong_offsets_and_shapes_are_named) {
#define ENTRY(name, shape, span) "\"" name "\":{\"dtype\":\"F32\",\"shape\":[" shape "],\"data_offsets\":[" span "]}"
    static const char *const cases[][2] = {
        {"{" ENTRY("a", "2", "0,8") "," ENTRY("b", "2", "4,12") "}", "the offset of b is wrong"},
        {"{" ENTRY("a", "3", "0,8") "}", "the size of a does not fit"},
        {"{" ENTRY("a", "4294967296,4294967296", "0,0") "}", "the size of a does not fit"},
        {"{" ENTRY("a", "2", "8,0") "}", "a has no valid"},
        {"{" ENTRY("a", "2", "-8,0") "}", "a has no valid"},
        {"{" ENTRY("a", "0.5", "0,2") "}", "a has no valid"},
        {"{" ENTRY("a", "2", "1e300,1e301") "}", "a has no valid"},
        {"{" ENTRY("a", "2", "1000,1008") "}", "cut short"},
        {"{" ENTRY("a", "2", "0,8"), "not JSON"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint8_t file[256] = {strlen(cases[i][0])};
        memcpy(file + 8, cases[i][0], file[0]);
        failure why = {.text = "accepted"};
        container contents;
        const bool parsed = container_parse(&contents, file, sizeof file, &why);
        container_free(&contents);
        CHECK(!parsed && strstr(why.text, cases[i][1]), "%s: %s", cases[i][0], why.text);
    }
}
