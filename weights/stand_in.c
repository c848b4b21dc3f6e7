// The values are scaled so that a mistake in the tower moves its output: gains and biases are far from 1 and 0,
// attention is peaked, the SwiGLU clamp is reached, and two residual channels are hundreds of times the rest.
// A value depends only on the seed and its place, through arithmetic that IEEE 754 fixes to the bit.
#include "weights/stand_in.h"

#include "base/allocate.h"
#include "base/mapping.h"
#include "base/staged_file.h"
#include "base/vectorised.h"
#include "weights/checkpoint.h"
#include "weights/safetensors_layout.h"
#include "weights/settings.h"

#include <dirent.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEIGHTS_FILE "model.safetensors"

enum { ROWS_A_WRITE = 64, CLAMPED_BIAS_STRIDE = 2048, CLAMPED_ROW_STRIDE = 4096 };
enum { OUTLIER_CHANNEL = 77, OTHER_OUTLIER_CHANNEL = 613 };
// The square of this is some 25 times the norms' epsilon. With much less, FP16 would round the weights.
static const float SMALL_SCALE = 1.f / 64;

// SplitMix64: its output for a counter.
static inline uint64_t mix(uint64_t counter) {
    uint64_t bits = (counter + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

// Bell-shaped noise with a standard deviation of `spread`: each value is the sum of four uniform ones.
VECTORISED static void draw_noise(float *out, uint64_t counter, float spread, int count) {
    const float scale = spread / 37837.227f; // 65536 / sqrt(3)
    for (int i = 0; i < count; i++) {
        const uint64_t bits = mix(counter + i);
        const int sum = (int)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
        out[i] = (float)(sum - 2 * 0xffff) * scale;
    }
}

// To 0.3% for |x| < 0.7. The C library's exp differs between machines.
static float exponential(float x) { return 1 + x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4))); }

static bool named(const table_entry *entry, const char *part) { return strstr(entry->name, part) != NULL; }

// Whether a row of a product, or a value of its bias, goes into a norm: through the residual, as q or k, or in the
// merger.
static bool feeds_a_norm(const table_entry *entry, int output) {
    return named(entry, "patch_embed") || named(entry, "attn.proj") || named(entry, "mlp.down_proj") ||
           named(entry, "merger.proj") || (named(entry, "attn.qkv") && output < 2 * WIDTH);
}

static float scale_of(const table_entry *entry, int output, const stand_in_options *options) {
    return options->small_activations && feeds_a_norm(entry, output) ? SMALL_SCALE : 1;
}

static void draw_bias(float *out, const table_entry *entry, uint64_t counter, const stand_in_options *options) {
    draw_noise(out, counter, 0.1f, entry->columns);
    for (int i = 0; i < entry->columns; i++) out[i] *= scale_of(entry, i, options);
    if (named(entry, "gate_proj")) out[0] = out[CLAMPED_BIAS_STRIDE] = 12;
    if (named(entry, "up_proj")) {
        out[1] = 14;
        out[1 + CLAMPED_BIAS_STRIDE] = -14;
    }
    if (named(entry, "down_proj") && entry->block == options->depth - 2 && !options->small_activations) {
        out[OUTLIER_CHANNEL] = 700;
        out[OTHER_OUTLIER_CHANNEL] = -400;
    }
}

static void draw_gain(float *out, const table_entry *entry, uint64_t counter, const stand_in_options *options) {
    // As trained norms do, those after the outliers mute them and restore the rest.
    const bool is_late = !options->small_activations && (named(entry, "post_layernorm") ||
                                                         (entry->block == options->depth - 1 && named(entry, ".norm")));
    const float typical = is_late ? 8 : named(entry, "attn.") ? (float)options->qk_gain : 1;
    draw_noise(out, counter, 0.2f, entry->columns);
    for (int i = 0; i < entry->columns; i++) out[i] = typical * exponential(out[i]);
    if (is_late) out[OUTLIER_CHANNEL] = out[OTHER_OUTLIER_CHANNEL] = 0.01f;
}

static void draw_row(float *out, int index, int row, const stand_in_options *options) {
    const table_entry *entry = &table_entries()[index];
    const uint64_t counter = mix((uint64_t)options->seed * MAX_TENSORS + index) + (uint64_t)row * entry->columns;
    if (entry->shape.rank == 1) {
        (named(entry, "bias") ? draw_bias : draw_gain)(out, entry, counter, options);
        return;
    }
    float spread = scale_of(entry, row, options) / sqrtf((float)entry->columns);
    if (named(entry, "attn.proj") || named(entry, "mlp.down_proj")) spread *= 0.3f;
    if ((named(entry, "merger.gate") || named(entry, "merger.up")) && row % CLAMPED_ROW_STRIDE == 0) spread *= 12;
    draw_noise(out, counter, spread, entry->columns);
}

static size_t bytes_of_rows(const table_entry *entry, int rows) {
    return values_bytes(TYPE_BF16, (size_t)rows * entry->columns);
}

static bool write_rows(const staged_file *file, long offset, int index, int first_row, const stand_in_options *options,
                       failure *why) {
    const table_entry *entry = &table_entries()[index];
    const int rows = entry->rows - first_row < ROWS_A_WRITE ? entry->rows - first_row : ROWS_A_WRITE;
    uint8_t *bytes = malloc(bytes_of_rows(entry, rows));
    if (!bytes) return fail_out_of_memory(why);
    for (int row = 0; row < rows; row++) {
        float values[MERGER_HIDDEN]; // the longest row
        draw_row(values, index, first_row + row, options);
        values_narrow(bytes + bytes_of_rows(entry, row), TYPE_BF16, values, entry->columns);
    }
    const bool written = write_all(file->descriptor, bytes, bytes_of_rows(entry, rows),
                                   offset + (long)bytes_of_rows(entry, first_row), file->path, why);
    free(bytes);
    return written;
}

static bool write_tensors(const staged_file *file, long offset, const stand_in_options *options, failure *why) {
    bool written = true;
    for (int index = 0; written && index < table_count(options->depth); index++) {
        if (options->is_cancelled && options->is_cancelled())
            return fail(why, "%s: stopped, and not written", file->path);
        const table_entry *entry = &table_entries()[index];
#pragma omp parallel for schedule(dynamic) if (entry->rows > ROWS_A_WRITE)
        for (int row = 0; row < entry->rows; row += ROWS_A_WRITE) {
            failure cause;
            if (write_rows(file, offset, index, row, options, &cause)) continue;
#pragma omp critical
            {
                written = false;
                *why = cause;
            }
        }
        offset += (long)bytes_of_rows(entry, entry->rows);
    }
    return written;
}

static void mark(cJSON *object, const stand_in_options *options) {
    char recipe[128];
    snprintf(recipe, sizeof recipe, "stand-in weights: glmvis synth --seed %d --depth %d --qk-gain %g%s", options->seed,
             options->depth, options->qk_gain, options->small_activations ? " --small-activations" : "");
    cJSON_AddStringToObject(object, STAND_IN_KEY, recipe);
}

static char *make_header(size_t *size, const stand_in_options *options) {
    safetensors_layout layout = safetensors_start();
    cJSON_AddStringToObject(layout.metadata, "format", "pt");
    mark(layout.metadata, options);
    for (int i = 0; i < table_count(options->depth); i++) {
        const table_entry *entry = &table_entries()[i];
        char name[sizeof OFFICIAL_PREFIX + sizeof entry->name];
        snprintf(name, sizeof name, OFFICIAL_PREFIX "%s", entry->name);
        safetensors_add(&layout, name, "BF16", &entry->shape, bytes_of_rows(entry, entry->rows));
    }
    return safetensors_finish(size, &layout, 8);
}

static bool write_weights(const staged_file *file, const stand_in_options *options, failure *why) {
    size_t size;
    char *header = make_header(&size, options);
    const bool written = write_all(file->descriptor, header, size, AT_POSITION, file->path, why);
    free(header);
    return written && write_tensors(file, (long)size, options, why);
}

static bool write_config(const staged_file *file, const stand_in_options *options, failure *why) {
    cJSON *config = settings_config(options->depth);
    mark(config, options);
    char *text = allocated(cJSON_Print(config));
    cJSON_Delete(config);
    const bool written = dprintf(file->descriptor, "%s\n", text) > 0 || fail_to_write(why, file->path);
    free(text);
    return written;
}

static bool is_marked(const char *folder, const char *name) {
    failure unused;
    mapping file = {0};
    container contents = {0};
    if (strcmp(name, "config.json") == 0)
        checkpoint_read_json(&contents.metadata, folder, name, &unused);
    else if (strcmp(name, WEIGHTS_FILE) == 0 && mapping_open(&file, path_in(folder, name).text, &unused))
        container_parse(&contents, file.bytes, file.size, &unused); // even a cut file shows its mark
    const bool marked = cJSON_HasObjectItem(contents.metadata, STAND_IN_KEY);
    container_free(&contents);
    mapping_close(&file);
    return marked;
}

// Stand-in weights beside real ones would replace or shadow them.
static bool check_no_other_weights(const char *folder, failure *why) {
    DIR *listing = opendir(folder);
    if (!listing) return fail(why, "%s: %m", folder);
    const struct dirent *entry;
    while ((entry = readdir(listing)))
        if (!fnmatch("@(*.safetensors|*.gguf|config.json|" INDEX_FILE ")", entry->d_name,
                     FNM_EXTMATCH | FNM_CASEFOLD | FNM_PERIOD) &&
            !is_marked(folder, entry->d_name))
            break;
    if (entry)
        fail(why, "%s: glmvis synth did not write this, and leaves it alone; choose another folder",
             path_in(folder, entry->d_name).text);
    closedir(listing);
    return !entry;
}

// The weights are placed only once their settings are written too.
static bool write_both(staged_file *weights, const char *folder, const stand_in_options *options, failure *why) {
    staged_file config;
    const bool opened =
        write_weights(weights, options, why) && staged_file_open(&config, path_in(folder, "config.json").text, why);
    if (!opened || !write_config(&config, options, why))
        staged_file_discard(weights);
    else if (staged_file_commit(weights, why))
        return staged_file_commit(&config, why);
    if (opened) staged_file_discard(&config);
    return false;
}

bool stand_in_write(const char *folder, const stand_in_options *options, failure *why) {
    staged_file weights;
    return make_folders(folder, why) && check_no_other_weights(folder, why) &&
           staged_file_open(&weights, path_in(folder, WEIGHTS_FILE).text, why) &&
           write_both(&weights, folder, options, why);
}
