#include "weights/assemble.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FETCH_THE_TOWER "`glmvis pull` fetches the tower of " OFFICIAL_REPOSITORY
#define SECOND_FRAME "v.patch_embd.weight.1"

enum { PATCH_ENTRY = 0, FRAME_VALUES = PATCH * PATCH, GLM_OCR_WIDTH = 1536 };

static const tensor_shape one_frame = {4, {WIDTH, 3, PATCH, PATCH}};

static bool same_shape(tensor_shape a, tensor_shape b) {
    return a.rank == b.rank && memcmp(a.sides, b.sides, a.rank * sizeof *a.sides) == 0;
}

// MLX's order for a convolution. Vectors and matrices stay as they are.
static tensor_shape channels_last(tensor_shape shape) {
    tensor_shape moved = shape;
    for (int i = 1; i < shape.rank; i++) moved.sides[i] = shape.sides[i + 1 < shape.rank ? i + 1 : 1];
    return moved;
}

typedef struct {
    char text[MAX_RANK * 24];
} shape_text;

static shape_text describe(tensor_shape shape) {
    shape_text out = {""};
    for (int i = 0, used = 0; i < shape.rank; i++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, i ? ", " : "", shape.sides[i]);
    return out;
}

// The tensors that MLX, EXL3, GPTQ, AWQ and FP8 packs keep beside a quantised matrix, or in its place.
static bool is_quantiser_part(const char *name) {
    static const char *const parts[] = {"scales",  "biases", "trellis",      "suh",           "svh",
                                        "qweight", "qzeros", "weight_scale", "weight_packed", "weight_scale_inv"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strcmp(strrchr(name, '.') + 1, parts[i]) == 0) return true;
    return false;
}

static bool check_type(const stored_tensor *stored, failure *why) {
    if (stored->readable && !is_quantiser_part(stored->name)) return true;
    return fail(why,
                "this tower is quantised in a way that glmvis does not read (it has %s, of type %s); it reads BF16, "
                "F16, F32 and GGUF's Q8_0, and " FETCH_THE_TOWER,
                stored->name, stored->type_name);
}

static bool check_shape(const stored_tensor *stored, tensor_shape expected, failure *why) {
    if (same_shape(stored->shape, expected) || same_shape(stored->shape, channels_last(expected))) return true;
    const bool is_ocr = expected.sides[0] == OUT_WIDTH && stored->shape.sides[0] == GLM_OCR_WIDTH;
    return fail(why, "this is %s: %s has shape [%s], where GLM-5.3-Flash has [%s]; " FETCH_THE_TOWER,
                is_ocr ? "another model, probably GLM-OCR" : "another model", stored->name,
                describe(stored->shape).text, describe(expected).text);
}

static bool take(assembly *self, found_tensor offered, failure *why) {
    const char *name = offered.stored->name;
    const bool is_second_frame = strcmp(name, SECOND_FRAME) == 0;
    const int index = is_second_frame ? PATCH_ENTRY : table_find(name);
    if (index < 0)
        return fail(why, "this is another model: the tower of GLM-5.3-Flash has no tensor %s; " FETCH_THE_TOWER, name);
    const table_entry *entry = &table_entries()[index];
    const bool is_frame = is_second_frame || (index == PATCH_ENTRY && strcmp(name, entry->mmproj_name) == 0);
    if (!(is_frame && same_shape(offered.stored->shape, one_frame)) && !check_shape(offered.stored, entry->shape, why))
        return false;

    found_tensor *slot = is_second_frame ? &self->second_frame : &self->found[index];
    if (slot->stored) return fail(why, "%s is also in %s; name the one file to use", name, slot->path);
    *slot = offered;
    self->count++;
    if (entry->block >= self->tower.depth) self->tower.depth = entry->block + 1;
    return true;
}

bool assembly_add(assembly *self, const container *file, const char *path, failure *why) {
    // Types first: quantising also changes names and shapes, which would look like another model.
    for (size_t i = 0; i < file->count; i++)
        if (table_claims(file->tensors[i].name) && !check_type(&file->tensors[i], why)) return false;
    for (size_t i = 0; i < file->count; i++) {
        const stored_tensor *stored = &file->tensors[i];
        if (table_claims(stored->name) && !take(self, (found_tensor){stored, file->data + stored->offset, path}, why))
            return false;
    }
    return true;
}

static bool is_one_frame(const found_tensor *found) {
    return found->stored && same_shape(found->stored->shape, one_frame);
}

const char *assembly_missing(const assembly *self, int depth) {
    for (int i = 0; i < table_count(depth); i++)
        if (!self->found[i].stored) return table_entries()[i].name;
    if (is_one_frame(&self->found[PATCH_ENTRY]) && !is_one_frame(&self->second_frame)) return SECOND_FRAME;
    return NULL;
}

static void widen_span(float *out, const found_tensor *found, size_t first, size_t count) {
    values_widen(out, found->data + values_bytes(found->stored->type, first), found->stored->type, count);
}

// Two of [row, channel, y, x] -> [row, channel, frame, y, x]
static void join_frames(float *out, const found_tensor *first, const found_tensor *second) {
    for (size_t plane = 0; plane < WIDTH * 3; plane++, out += 2 * FRAME_VALUES) {
        widen_span(out, first, plane * FRAME_VALUES, FRAME_VALUES);
        widen_span(out + FRAME_VALUES, second, plane * FRAME_VALUES, FRAME_VALUES);
    }
}

// [row, place, channel] -> [row, channel, place]
static void put_channels_first(uint8_t *out, value_type type, const found_tensor *found, const table_entry *entry) {
    const size_t columns = entry->columns, channels = entry->shape.sides[1], places = columns / channels;
#pragma omp parallel for
    for (int row = 0; row < entry->rows; row++) {
        float stored[WIDTH * CELL_PATCHES], moved[WIDTH * CELL_PATCHES]; // a row of the larger convolution
        widen_span(stored, found, row * columns, columns);
        for (size_t place = 0; place < places; place++)
            for (size_t channel = 0; channel < channels; channel++)
                moved[channel * places + place] = stored[place * channels + channel];
        values_narrow(out + values_bytes(type, row * columns), type, moved, columns);
    }
}

bool assembly_finish(assembly *self, failure *why) {
    if (is_one_frame(&self->found[PATCH_ENTRY]) != (self->second_frame.stored != NULL))
        return fail(why, "this is another model: its patch weight is not of two frames; " FETCH_THE_TOWER);
    for (int i = 0; i < table_count(self->tower.depth); i++) {
        const table_entry *entry = &table_entries()[i];
        const found_tensor *found = &self->found[i];
        tensor *out = (tensor *)table_tensor(&self->tower, entry);
        *out = (tensor){found->data, found->stored->type, entry->rows, entry->columns};
        if (same_shape(found->stored->shape, entry->shape)) continue;

        const bool is_split = i == PATCH_ENTRY && self->second_frame.stored;
        if (is_split || out->type == TYPE_Q8_0) out->type = TYPE_F32;
        out->data = self->copies[i] = malloc(values_bytes(out->type, (size_t)out->rows * out->columns));
        if (!out->data) return fail_out_of_memory(why);
        if (is_split)
            join_frames(self->copies[i], found, &self->second_frame);
        else
            put_channels_first(self->copies[i], out->type, found, entry);
    }
    return true;
}

void assembly_free(assembly *self) {
    for (int i = 0; i < OUTER_TENSORS; i++) free(self->copies[i]);
}
