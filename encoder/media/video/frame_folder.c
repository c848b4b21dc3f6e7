// A folder's images as the frames of a video: all of them, in natural order, decoded a few at a time on all cores.
#include "encoder/media/image/painter.h"
#include "encoder/media/read_ahead.h"
#include "encoder/media/video/source.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    frame_source source;
    char path[PATH_MAX];
    video_options options;
    struct dirent **files;
    read_ahead frames;
} frame_folder;

// Close the file even after a failure.
static bool inspect_frame(image_plan *plan, media_file *file, const frame_folder *self, int index, failure *why) {
    const image_options any_budget = {DEFAULT_MIN_TOKENS, DEFAULT_MAX_TOKENS, .background = BACKGROUND_AUTO};
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", self->path, self->files[index]->d_name);
    return file_open(file, path, why) && file_load(file, why) &&
           image_inspect(plan, file->bytes.data, file->size, &any_budget, why);
}

static bool name_frame(failure *why, const frame_folder *self, int index) {
    return fail_as(why, why->kind, "%s: %s", self->files[index]->d_name, why->text);
}

static uint8_t *load_frame(void *folder, int index, failure *why) {
    const frame_folder *self = folder;
    const layout *sizes = &self->source.sizes;
    media_file file;
    image_plan plan;
    uint8_t *frame = NULL;
    if (inspect_frame(&plan, &file, self, index, why)) {
        if (plan.width == sizes->width && plan.height == sizes->height)
            frame = image_load_frame(&plan, file.bytes.data, file.size, self->source.count, &self->options.image, why);
        else
            fail(why, "it is %d x %d, and the first frame %d x %d; all must have one size", plan.width, plan.height,
                 sizes->width, sizes->height);
    }
    file_close(&file);
    if (!frame) name_frame(why, self, index);
    return frame;
}

static uint8_t *read_frame(frame_source *source, int index, failure *why) {
    return read_ahead_take(&((frame_folder *)source)->frames, index, why);
}

static double frame_time(const frame_source *source, int index) {
    return index / ((const frame_folder *)source)->options.fps;
}

static void close_folder(frame_source *source) {
    frame_folder *self = (frame_folder *)source;
    read_ahead_free(&self->frames);
    for (int i = 0; i < source->count; i++) free(self->files[i]);
    free((void *)self->files);
    free(self);
}

static int is_frame(const struct dirent *file) {
    return file->d_name[0] != '.' && file->d_type != DT_DIR && image_has_extension(file->d_name);
}

static bool plan(frame_folder *self, failure *why) {
    frame_source *source = &self->source;
    source->count = scandir(self->path, &self->files, is_frame, versionsort);
    if (source->count < 0) return fail(why, "%m");
    if (source->count == 0) return fail(why, "the folder holds no images to take as frames");

    media_file file;
    image_plan first;
    const bool inspected = inspect_frame(&first, &file, self, 0, why);
    file_close(&file);
    if (!inspected) return name_frame(why, self, 0);
    source->is_revised = first.is_revised;
    source->deep = first.deep;
    const image_options *budget = &self->options.image;
    if (!layout_choose(&source->sizes, first.width, first.height, source->count, budget->min_tokens, budget->max_tokens,
                       why))
        return false;
    const size_t frame_bytes = first.peak_bytes + painter_bytes(&source->sizes, UPRIGHT);
    source->peak_bytes = read_ahead_prepare(&self->frames, load_frame, self, source->count, frame_bytes);
    return true;
}

frame_source *frame_folder_open(const char *path, const video_options *options, failure *why) {
    frame_folder *self = calloc(1, sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    self->source = (frame_source){.time = frame_time, .read = read_frame, .close = close_folder};
    snprintf(self->path, sizeof self->path, "%s", path);
    self->options = *options;
    if (plan(self, why)) return &self->source;
    close_folder(&self->source);
    return NULL;
}
