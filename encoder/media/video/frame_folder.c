// A folder's images as the frames of a video: all of them, in natural order, decoded a few at a time on all cores.
#include "base/allocate.h"
#include "base/mapping.h"
#include "encoder/media/image/painter.h"
#include "encoder/media/video/source.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_AHEAD = 16, AHEAD_BYTES = 512 << 20 };

typedef struct {
    frame_source source;
    char *path;
    video_options options;
    struct dirent **files;
    int ahead; // frames decoded together; frame i waits at i % ahead
    uint8_t *frames[MAX_AHEAD];
    failure failures[MAX_AHEAD];
} frame_folder;

static bool map_frame(mapping *file, const frame_folder *self, int index, failure *why) {
    char *path = format_text("%s/%s", self->path, self->files[index]->d_name);
    const bool mapped = mapping_open(file, path, why);
    free(path);
    return mapped;
}

static bool inspect_frame(image_plan *plan, const mapping *file, failure *why) {
    const image_options any_budget = {DEFAULT_MIN_TOKENS, DEFAULT_MAX_TOKENS, .background = BACKGROUND_AUTO};
    return image_inspect(plan, file->bytes, file->size, &any_budget, why);
}

static uint8_t *load_frame(const frame_folder *self, int index, failure *why) {
    const layout *sizes = &self->source.sizes;
    mapping file = {0};
    image_plan plan;
    uint8_t *frame = NULL;
    if (map_frame(&file, self, index, why) && inspect_frame(&plan, &file, why)) {
        if (plan.width == sizes->width && plan.height == sizes->height)
            frame = image_load_frame(&plan, file.bytes, file.size, self->source.count, &self->options.image, why);
        else
            fail(why, "it is %d x %d, and the first frame %d x %d; all must have one size", plan.width, plan.height,
                 sizes->width, sizes->height);
    }
    if (!mapping_is_intact(&file, why)) {
        free(frame);
        frame = NULL;
    }
    mapping_close(&file);
    if (!frame) fail(why, "%s: %s", self->files[index]->d_name, why->text);
    return frame;
}

static uint8_t *read_frame(frame_source *source, int index, failure *why) {
    frame_folder *self = (frame_folder *)source;
    const int slot = index % self->ahead;
    if (slot == 0) {
#pragma omp parallel for schedule(dynamic)
        for (int i = 0; i < MIN(self->ahead, source->count - index); i++)
            self->frames[i] = load_frame(self, index + i, &self->failures[i]);
    }
    uint8_t *frame = self->frames[slot];
    self->frames[slot] = NULL;
    if (!frame) *why = self->failures[slot];
    return frame;
}

static double frame_time(const frame_source *source, int index) {
    return index / ((const frame_folder *)source)->options.fps;
}

static void close_folder(frame_source *source) {
    frame_folder *self = (frame_folder *)source;
    for (int i = 0; i < MAX_AHEAD; i++) free(self->frames[i]);
    for (int i = 0; i < source->count; i++) free(self->files[i]);
    free((void *)self->files);
    free(self->path);
    free(self);
}

static int is_frame(const struct dirent *file) {
    return file->d_name[0] != '.' && file->d_type != DT_DIR && image_has_extension(file->d_name);
}

static bool plan(frame_folder *self, failure *why) {
    frame_source *source = &self->source;
    source->count = scandir(self->path, &self->files, is_frame, versionsort);
    if (source->count < 0) return fail(why, "%s", strerror(errno));
    if (source->count == 0) return fail(why, "the folder holds no images to take as frames");

    mapping file = {0};
    image_plan first;
    const bool inspected = map_frame(&file, self, 0, why) && inspect_frame(&first, &file, why);
    mapping_close(&file);
    if (!inspected) return fail(why, "%s: %s", self->files[0]->d_name, why->text);
    const image_options *budget = &self->options.image;
    if (!layout_choose(&source->sizes, first.width, first.height, source->count, budget->min_tokens, budget->max_tokens,
                       why))
        return false;
    const size_t frame_bytes = first.peak_bytes + painter_bytes(&source->sizes, UPRIGHT);
    self->ahead = (int)MAX(1, MIN(MAX_AHEAD, AHEAD_BYTES / frame_bytes));
    source->peak_bytes = self->ahead * frame_bytes;
    return true;
}

frame_source *frame_folder_open(const char *path, const video_options *options, failure *why) {
    frame_folder *self = allocate(sizeof *self);
    self->source = (frame_source){.time = frame_time, .read = read_frame, .close = close_folder};
    self->path = copy_text(path);
    self->options = *options;
    return plan(self, why) ? &self->source : (close_folder(&self->source), NULL);
}
