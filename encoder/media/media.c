// Tells what kind of input a source is, and passes each call to that kind's reader.
#include "encoder/media/media.h"

#include "encoder/media/pixels.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct media {
    media_source source;
    const media_options *options;
    media_plan plan;
    extent canvas_size;
    uint8_t *file; // an image's bytes, if it came as a path
    video *clip;
};

// The file is read and not mapped, since a mapped file that shrinks would raise a signal in the host program.
static bool read_descriptor(media *self, int descriptor, failure *why) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return fail(why, "%m");
    if (!S_ISREG(status.st_mode)) return fail(why, "not a regular file");
    const size_t size = status.st_size;
    if (size > MAX_IMAGE_FILE_BYTES)
        return fail(why, "the file is past the limit of %zu GiB for an image", MAX_IMAGE_FILE_BYTES >> 30);
    self->file = malloc(size + 1);
    if (!self->file) return fail_out_of_memory(why);
    self->source = (media_source){.bytes = self->file};
    while (self->source.size < size) {
        const ssize_t count = read(descriptor, self->file + self->source.size, size - self->source.size);
        if (count == 0) return fail(why, "it changed while it was being read");
        if (count < 0 && errno != EINTR) return fail(why, "%m");
        if (count > 0) self->source.size += count;
    }
    return true;
}

static bool read_file(media *self, failure *why) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = open(self->source.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail(why, "%m");
    const bool whole = read_descriptor(self, descriptor, why);
    close(descriptor);
    return whole;
}

static void adopt_image_plan(media *self, const image_plan *plan) {
    self->plan = (media_plan){MEDIA_IMAGE, plan->width, plan->height, 1, plan->peak_bytes};
    self->canvas_size = (extent){plan->canvas_width, plan->canvas_height};
}

static bool open_image(media *self, failure *why) {
    const media_source *source = &self->source;
    const image_options *options = &self->options->image;
    if (source->path && !read_file(self, why)) return false;
    image_plan plan;
    if (source->pixels.samples ? !pixels_inspect(&plan, &source->pixels, options, why)
                               : !image_inspect(&plan, source->bytes, source->size, options, why))
        return false;
    adopt_image_plan(self, &plan);
    return true;
}

static bool open_video(media *self, failure *why) {
    const video_options *options = &self->options->video;
    video_plan plan;
    self->clip = self->source.path ? video_open(&plan, self->source.path, options, why)
                                   : video_of_frames(&plan, pixels_open(&self->source.pixels, options, why));
    if (!self->clip) return false;
    self->plan = (media_plan){MEDIA_VIDEO, plan.width, plan.height, plan.pairs, plan.peak_bytes};
    self->canvas_size = (extent){plan.canvas_width, plan.canvas_height};
    return true;
}

static bool is_video(const media_source *source) {
    if (!source->path) return source->pixels.frames > 0;
    struct stat status;
    return video_has_extension(source->path) || (stat(source->path, &status) == 0 && S_ISDIR(status.st_mode));
}

media *media_open(const media_source *source, const media_options *options, failure *why) {
    media *self = malloc(sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    *self = (media){.source = *source, .options = options};
    if (is_video(source) ? open_video(self, why) : open_image(self, why)) return self;
    media_close(self);
    return NULL;
}

void media_close(media *self) {
    if (!self) return;
    video_close(self->clip);
    free(self->file);
    free(self);
}

media_plan media_plan_of(const media *self) { return self->plan; }

extent media_canvas_size(const media *self, int part) {
    (void)part;
    return self->canvas_size;
}

double media_time(const media *self, int part) { return video_pair_time(self->clip, part); }

bool media_read(media *self, canvas *out, failure *why) {
    if (self->plan.kind == MEDIA_VIDEO) return video_next(self->clip, out, why);
    const media_source *source = &self->source;
    const image_options *options = &self->options->image;
    if (source->pixels.samples) return pixels_load(out, &source->pixels, options, why);
    image_plan plan;
    if (!image_load(out, &plan, source->bytes, source->size, options, why)) return false;
    adopt_image_plan(self, &plan);
    return true;
}
