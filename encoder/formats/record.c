#include "encoder/formats/record.h"

#include "base/allocate.h"
#include "encoder/version.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

static size_t tokens_of(const int grid[3]) { return (size_t)grid[0] * grid[1] * grid[2] / CELL_PATCHES; }

size_t described_tokens(const description *what) {
    size_t tokens = what->pages ? 0 : tokens_of(what->grid);
    for (size_t i = 0; what->pages && i < what->images; i++) tokens += tokens_of(what->pages[i].grid_thw);
    return tokens;
}

void description_free(description *what) {
    free(what->times);
    free(what->pages);
    free(what->damage);
}

static void describe_parts(description *what, const char *path, media_part part, int count,
                           const encode_settings *settings) {
    const request_options *request = &settings->request;
    *what = (description){.path = path,
                          .width = part.size.width,
                          .height = part.size.height,
                          .grid = {count, part.canvas.height / PATCH, part.canvas.width / PATCH},
                          .columns = stage_columns(request->stop),
                          .images = 1};
    what->rows =
        request->form.pool ? 1 : described_tokens(what) * (request->stop.kind >= STAGE_DOWNSAMPLE ? 1 : CELL_PATCHES);
}

void describe_image(description *what, const char *path, const image_plan *plan, const encode_settings *settings) {
    const media_part part = {{plan->width, plan->height}, .canvas = {plan->canvas_width, plan->canvas_height}};
    describe_parts(what, path, part, 1, settings);
    what->uses_levels = plan->deep;
}

void describe_media(description *what, const char *path, const media *source, const encode_settings *settings) {
    describe_parts(what, path, media_part_at(source, 0), media_plan_of(source).parts, settings);
    what->is_video = media_plan_of(source).kind == MEDIA_VIDEO;
}

size_t stored_row_bytes(const encode_settings *settings, int columns) {
    return values_bytes(settings->request.form.type, (size_t)columns * MAX(settings->streams, 1));
}

int stored_shape(size_t shape[3], const description *what, const encode_settings *settings) {
    int count = 0;
    shape[count++] = what->rows;
    if (settings->streams) shape[count++] = settings->streams;
    shape[count++] = what->columns;
    return count;
}

static void add_budget(cJSON *object, const image_options *image) {
    char colour[8];
    snprintf(colour, sizeof colour, "%02x%02x%02x", image->colour[0], image->colour[1], image->colour[2]);
    const char *backgrounds[] = {[BACKGROUND_AUTO] = "auto", [BACKGROUND_COLOUR] = colour, [BACKGROUND_DROP] = "drop"};
    cJSON_AddNumberToObject(object, "min_tokens", image->min_tokens);
    cJSON_AddNumberToObject(object, "max_tokens", image->max_tokens);
    cJSON_AddStringToObject(object, "background", backgrounds[image->background]);
}

// So that 1e-5f is not printed with the digits of its rounding.
static double shortest_decimal(float value) {
    char text[32];
    snprintf(text, sizeof text, "%.7g", value);
    return strtod(text, NULL);
}

static void add_common_settings(cJSON *object, const encode_settings *settings, precision arithmetic) {
    static const char *const stages[] = {"patches", "embed", "block", "downsample", "output"};
    static const char *const types[] = {[TYPE_F32] = "f32", [TYPE_F16] = "f16", [TYPE_BF16] = "bf16"};
    char block[32];
    snprintf(block, sizeof block, "block:%d", settings->request.stop.block);
    cJSON_AddNumberToObject(object, "format_version", FORMAT_VERSION);
    cJSON_AddStringToObject(object, "stage",
                            settings->request.stop.kind == STAGE_BLOCK ? block : stages[settings->request.stop.kind]);
    if (settings->fingerprint) {
        cJSON_AddStringToObject(object, "weights", settings->fingerprint);
        cJSON_AddBoolToObject(object, "stand_in", settings->stand_in);
        cJSON_AddStringToObject(object, "backend", settings->backend);
        cJSON_AddStringToObject(object, "precision", precision_name(arithmetic));
        if (settings->block_epsilon != NORM_EPSILON)
            cJSON_AddNumberToObject(object, "block_eps", shortest_decimal(settings->block_epsilon));
    }
    cJSON_AddStringToObject(object, "dtype", types[settings->request.form.type]);
    cJSON_AddStringToObject(object, "pool", settings->request.form.pool ? "mean" : "none");
    cJSON_AddBoolToObject(object, "normalize", settings->request.form.normalize);
    cJSON_AddNumberToObject(object, "streams", settings->streams);
}

void json_add_settings(cJSON *object, const encode_settings *settings) {
    add_common_settings(object, settings, settings->arithmetic);
    add_budget(object, &settings->request.media.image);
}

void json_add_sampling(cJSON *object, const video_options *options) {
    add_budget(object, &options->image);
    cJSON_AddNumberToObject(object, "fps", options->fps);
    cJSON_AddNumberToObject(object, "max_frames", options->max_frames);
    if (options->as_stored) cJSON_AddTrueToObject(object, "as_stored");
}

void json_add_levels(cJSON *object, const levels_choice *levels) {
    char range[64];
    snprintf(range, sizeof range, "%.9g:%.9g", levels->range.low, levels->range.high);
    const char *names[] = {[LEVELS_AUTO] = "auto", [LEVELS_STRETCH] = "stretch", [LEVELS_RANGE] = range};
    cJSON_AddStringToObject(object, "levels", names[levels->kind]);
}

void json_add_own_settings(cJSON *object, const description *what, const encode_settings *settings) {
    if (what->uses_levels) json_add_levels(object, &settings->request.media.image.levels);
    if (what->uses_dpi) cJSON_AddNumberToObject(object, "dpi", settings->request.media.document.dpi);
}

void json_add_count(cJSON *parent, const char *key, int64_t count) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, count);
    if (key)
        cJSON_AddRawToObject(parent, key, text);
    else
        cJSON_AddItemToArray(parent, cJSON_CreateRaw(text));
}

static void add_sizes(cJSON *object, int width, int height, const int grid[3]) {
    json_add_count(object, "width", width);
    json_add_count(object, "height", height);
    cJSON *sides = cJSON_AddArrayToObject(object, "grid_thw");
    for (int i = 0; i < 3; i++) json_add_count(sides, NULL, grid[i]);
}

static void add_pages(cJSON *object, const description *what) {
    cJSON *pages = cJSON_AddArrayToObject(object, "pages");
    for (const glmvis_page *page = what->pages; page < what->pages + what->images; page++) {
        cJSON *entry = cJSON_CreateObject();
        json_add_count(entry, "page", page->number);
        add_sizes(entry, page->width, page->height, page->grid_thw);
        json_add_count(entry, "first_row", (int64_t)page->first_row);
        json_add_count(entry, "rows", (int64_t)page->rows);
        cJSON_AddItemToArray(pages, entry);
    }
}

void json_add_description(cJSON *object, const description *what, const encode_settings *settings) {
    if (what->path) json_add_name(object, "path", what->path);
    if (what->pages)
        add_pages(object, what);
    else if (what->path)
        add_sizes(object, what->width, what->height, what->grid);
    size_t shape[3];
    cJSON *dimensions = cJSON_AddArrayToObject(object, "shape");
    for (int i = 0, count = stored_shape(shape, what, settings); i < count; i++)
        json_add_count(dimensions, NULL, (int64_t)shape[i]);
    if (what->times) cJSON_AddItemToObject(object, "times", cJSON_CreateDoubleArray(what->times, what->grid[0]));
    if (what->damage) json_add_name(object, "damage", what->damage);
}

cJSON *json_of_record(const description *what, const encode_settings *settings) {
    cJSON *object = cJSON_CreateObject();
    json_add_description(object, what, settings);
    add_common_settings(object, settings, what->arithmetic);
    if (what->is_video)
        json_add_sampling(object, &settings->request.media.video);
    else
        add_budget(object, &settings->request.media.image);
    json_add_own_settings(object, what, settings);
    return object;
}

cJSON *json_of_failure(const char *path, const char *error) {
    cJSON *object = cJSON_CreateObject();
    json_add_name(object, "path", path);
    json_add_name(object, "error", error);
    return object;
}

void json_add_name(cJSON *object, const char *key, const char *name) {
    const size_t size = strlen(name);
    char *text = allocate(3 * size + 1), *out = text;
    for (size_t at = 0; at < size;) {
        wchar_t code = (unsigned char)name[at];
        const long length = code < 0x80 ? 1 : (long)mbrtowc(&code, name + at, size - at, &(mbstate_t){0});
        const bool valid = length > 0 && code <= 0x10ffff;
        out = valid ? mempcpy(out, name + at, length) : stpcpy(out, "\ufffd");
        at += valid ? length : 1;
    }
    cJSON_AddStringToObject(object, key, text);
    if (out != text + size) {
        for (size_t at = 0; at < size; at++) snprintf(text + 2 * at, 3, "%02x", (unsigned char)name[at]);
        char *hex_key = format_text("%s_hex", key);
        cJSON_AddStringToObject(object, hex_key, text);
        free(hex_key);
    }
    free(text);
}

char *json_get_name(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    if (!text || !strstr(text, "\ufffd")) return copy_text(text);
    char hex_key[64];
    snprintf(hex_key, sizeof hex_key, "%s_hex", key);
    const char *hex = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, hex_key));
    if (!hex) return copy_text(text);
    const size_t size = strlen(hex) / 2;
    char *name = allocate(size + 1);
    for (size_t at = 0; at < size; at++) name[at] = (char)strtol((char[]){hex[2 * at], hex[2 * at + 1], 0}, NULL, 16);
    return name;
}

char *json_line(cJSON *object) {
    char *text = allocated(cJSON_PrintUnformatted(object)), *line = format_text("%s\n", text);
    cJSON_Delete(object);
    free(text);
    return line;
}

void json_print(cJSON *object) {
    char *line = json_line(object);
    fputs(line, stdout);
    free(line);
}
