// Tells what kind of input a source is, and passes each call to that kind's reader.
#include "encoder/media/media.h"

#include "encoder/media/document/page_reader.h"
#include "encoder/media/growing.h"
#include "encoder/media/pixels.h"
#include "encoder/media/signature.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

struct media {
    const media_options *options;
    pixel_frames pixels;
    media_file file;
    media_plan plan;
    int parts_read;
    // One of the three.
    image_plan image;
    frame_source *frames;
    page_reader *pages;
};

static bool open_image(media *self, failure *why) {
    const image_options *options = &self->options->image;
    image_plan *image = &self->image;
    const bool opened =
        self->pixels.samples
            ? pixels_inspect(image, &self->pixels, options, why)
            : file_load(&self->file, why) && image_inspect(image, self->file.bytes.data, self->file.size, options, why);
    self->plan = (media_plan){MEDIA_IMAGE, 1, image->peak_bytes, image->deep, .is_revised = image->is_revised};
    return opened;
}

static bool adopt_frames(media *self, frame_source *frames) {
    self->frames = frames;
    if (frames)
        self->plan = (media_plan){MEDIA_VIDEO, (frames->count + 1) / 2, frames->peak_bytes, frames->deep,
                                  .is_revised = frames->is_revised};
    return frames;
}

// Takes over the list.
static bool open_pages(media *self, page_list pages, media_kind kind, failure *why) {
    page_reader *reader = self->pages = calloc(1, sizeof *reader);
    if (!reader) {
        free(pages.places);
        return fail_out_of_memory(why);
    }
    reader->file = &self->file;
    reader->options = &self->options->image;
    reader->dpi = self->options->document.dpi;
    reader->pages = pages;
    reader->names_pages = kind == MEDIA_DOCUMENT;
    if (!document_prepare(&self->file, pages.places, why) || !page_reader_plan(reader, why)) return false;
    self->plan = (media_plan){kind, (int)pages.count, reader->peak_bytes, .uses_dpi = !pages.places->directory};
    for (size_t i = 0; i < pages.count; i++) self->plan.uses_levels |= reader->plans[i].deep;
    return true;
}

// `page` is 0 for those that the options choose.
static bool open_document(media *self, signature kind, int page, failure *why) {
    const page_ranges one_page = {1, {{page, page}}};
    page_list pages = {0};
    const bool found = (kind == SIGNATURE_PDF || file_load(&self->file, why)) &&
                       document_find_pages(&pages, &self->file, page ? &one_page : &self->options->document.pages, why);
    if (found && pages.count) return open_pages(self, pages, page ? MEDIA_IMAGE : MEDIA_DOCUMENT, why);
    free(pages.places);
    return found && (page ? fail(why, NO_DOCUMENT) : open_image(self, why));
}

static bool open_file(media *self, const char *path, int page, failure *why) {
    const media_options *options = self->options;
    page_list known = {0};
    if (options->document.place.number)
        return APPEND(&known.places, &known.count, &options->document.place, why) &&
               open_pages(self, known, MEDIA_IMAGE, why);
    if (options->only_images) return open_image(self, why);
    uint8_t start[SIGNATURE_BYTES];
    const signature kind = path && video_has_extension(path)
                               ? SIGNATURE_VIDEO
                               : signature_of(file_peek(&self->file, start, 0, sizeof start));
    if (kind == SIGNATURE_PDF || kind == SIGNATURE_TIFF) return open_document(self, kind, page, why);
    if (page) return fail(why, NO_DOCUMENT);
    return kind == SIGNATURE_VIDEO ? adopt_frames(self, clip_open(&self->file, &options->video, why))
                                   : open_image(self, why);
}

static bool open_path(media *self, const char *path, failure *why) {
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        return adopt_frames(self, frame_folder_open(path, &self->options->video, why));
    int page = 0;
    char document[PATH_MAX];
    const size_t length = exists ? 0 : page_path_split(path, &page);
    if (!length) return file_open(&self->file, path, why) && open_file(self, path, 0, why);
    snprintf(document, sizeof document, "%.*s", (int)length, path);
    return file_open(&self->file, document, why) && open_file(self, document, page, why);
}

static bool open_source(media *self, const media_source *source, failure *why) {
    if (source->path) return open_path(self, source->path, why);
    if (source->pixels.frames) return adopt_frames(self, pixels_open(&source->pixels, &self->options->video, why));
    return source->pixels.samples ? open_image(self, why) : open_file(self, NULL, 0, why);
}

media *media_open(const media_source *source, const media_options *options, failure *why) {
    media *self = malloc(sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    *self = (media){options, source->pixels, .file = file_of_bytes(source->bytes, source->size)};
    if (open_source(self, source, why)) return self;
    media_close(self);
    return NULL;
}

void media_close(media *self) {
    if (!self) return;
    if (self->frames) self->frames->close(self->frames);
    if (self->pages) page_reader_close(self->pages);
    free(self->pages);
    file_close(&self->file);
    free(self);
}

media_plan media_plan_of(const media *self) { return self->plan; }

media_part media_part_at(const media *self, int index) {
    if (self->frames) {
        const layout *sizes = &self->frames->sizes;
        return (media_part){{sizes->width, sizes->height},
                            {sizes->canvas_width, sizes->canvas_height},
                            .time = self->frames->time(self->frames, 2 * index)};
    }
    const image_plan *image = self->pages ? &self->pages->plans[index] : &self->image;
    return (media_part){{image->width, image->height},
                        {image->canvas_width, image->canvas_height},
                        .page = self->pages ? self->pages->pages.places[index].number : 0};
}

bool media_read(media *self, canvas *out, failure *why) {
    const image_options *options = &self->options->image;
    const int index = self->parts_read++;
    if (self->frames) return video_read_pair(out, self->frames, index, why);
    if (self->pixels.samples) return pixels_load(out, &self->pixels, options, why);
    if (!self->pages) return image_load(out, &self->image, self->file.bytes.data, self->file.size, options, why);
    const uint8_t *frame = page_reader_take(self->pages, index, why);
    const extent size = media_part_at(self, index).canvas;
    *out = (canvas){{frame, frame}, size.width, size.height};
    return frame != NULL;
}

const char *media_damage(const media *self) {
    const char *text = self->frames ? self->frames->damage : self->pages ? self->pages->damage : "";
    return *text ? text : NULL;
}
