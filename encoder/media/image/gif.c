// The first frame of a GIF, through giflib.
#include "encoder/media/image/decoder.h"

#include <stdlib.h>
#include <sys/param.h>

static bool recognise(span file) { return SPAN_HAS(file, 0, "GIF87a") || SPAN_HAS(file, 0, "GIF89a"); }

#if __has_include(<gif_lib.h>)
#include <gif_lib.h>

// clang-format off
#define FUNCTIONS(X) \
    X(DGifOpen) X(DGifCloseFile) X(DGifGetRecordType) X(DGifGetImageDesc) X(DGifGetLine) X(DGifGetCodeNext) \
    X(DGifGetExtension) X(DGifGetExtensionNext) X(GifErrorString)
// clang-format on

static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"reading GIF", "libgif-dev", "libgif.so.7", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

typedef struct {
    GifFileType *gif;
    span rest;
    bool ran_out;
    bool made_up_end; // the zero that ends a block was read past the file's end
    int transparent;  // an index, or NO_TRANSPARENT_COLOR
} reader;

static int read_bytes(GifFileType *gif, GifByteType *out, int size) {
    reader *self = gif->UserData;
    if (!self->rest.size && size == 1 && !self->made_up_end) {
        self->made_up_end = true;
        *out = 0;
        return 1;
    }
    const span part = span_part(self->rest, 0, size);
    memcpy(out, part.data, part.size);
    self->rest = span_from(self->rest, size);
    self->ran_out |= part.size < (size_t)size;
    return (int)part.size;
}

static bool fail_reading(const reader *self, int error, failure *why) {
    if (self->ran_out || self->made_up_end) return fail_cut(why, "GIF");
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) return fail_out_of_memory(why);
    if (error == D_GIF_ERR_IMAGE_DEFECT || error == D_GIF_ERR_EOF_TOO_SOON)
        return fail_damaged(why, "GIF", "a frame is cut short, or has a wrong code");
    const char *detail = api.GifErrorString(error);
    return fail_damaged(why, "GIF", detail ? detail : "it has no frame");
}

static bool read_extension(reader *self) {
    int kind;
    GifByteType *block; // its length, and then its bytes
    if (!api.DGifGetExtension(self->gif, &kind, &block)) return false;
    if (kind == GRAPHICS_EXT_FUNC_CODE && block && block[0] == 4 && block[1] & 1) self->transparent = block[4];
    while (block)
        if (!api.DGifGetExtensionNext(self->gif, &block)) return false;
    return true;
}

typedef enum { FOUND_FRAME, FOUND_TRAILER, FOUND_NOTHING } finding;

// Reads up to the next frame's descriptor.
static finding find_frame(reader *self) {
    for (GifRecordType type;;) {
        while (SPAN_HAS(self->rest, 0, "\0")) self->rest = span_from(self->rest, 1); // some encoders end a block twice
        if (!api.DGifGetRecordType(self->gif, &type)) return FOUND_NOTHING;
        if (type != EXTENSION_RECORD_TYPE) return type == IMAGE_DESC_RECORD_TYPE ? FOUND_FRAME : FOUND_TRAILER;
        if (!read_extension(self)) return FOUND_NOTHING;
    }
}

// Up to the first frame's codes. Close it even after a failure.
static bool open_reader(reader *self, span file, failure *why) {
    int error = 0;
    *self = (reader){.rest = file, .transparent = NO_TRANSPARENT_COLOR};
    self->gif = api.DGifOpen(self, read_bytes, &error);
    if (!self->gif) return fail_reading(self, error, why);
    if (find_frame(self) != FOUND_FRAME || !api.DGifGetImageDesc(self->gif))
        return fail_reading(self, self->gif->Error, why);
    return (self->gif->Image.Width && self->gif->Image.Height) || fail_damaged(why, "GIF", "its first frame is empty");
}

static void close_reader(reader *self) { api.DGifCloseFile(self->gif, NULL); }

static bool read_header(image_source *source, failure *why) {
    reader self;
    const bool opened = open_reader(&self, source->file, why);
    if (opened) {
        const GifImageDesc *frame = &self.gif->Image; // the screen grows to hold it
        source->header.width = MAX(self.gif->SWidth, frame->Left + frame->Width);
        source->header.height = MAX(self.gif->SHeight, frame->Top + frame->Height);
        source->header.bytes_per_pixel = 4;
    }
    close_reader(&self);
    return opened;
}

// Without a palette, the indices are grays.
static void make_palette(uint8_t colours[256][4], const reader *self) {
    const ColorMapObject *map = self->gif->Image.ColorMap ? self->gif->Image.ColorMap : self->gif->SColorMap;
    for (int i = 0; i < 256; i++) {
        memset(colours[i], map ? 0 : i, 3);
        if (map && i < map->ColorCount) memcpy(colours[i], &map->Colors[i], 3);
        colours[i][3] = i == self->transparent ? 0 : 255;
    }
}

// As in Pillow, the screen around the frame is transparent if a colour is, and otherwise colour 0.
static bool read_frame(uint8_t *out, const picture *screen, const reader *self) {
    static const int starts[] = {0, 4, 2, 1}, steps[] = {8, 8, 4, 2};
    const GifImageDesc *frame = &self->gif->Image;
    uint8_t colours[256][4], indices[UINT16_MAX];
    make_palette(colours, self);
    for (size_t i = 0; i < (size_t)screen->width * screen->height; i++)
        memcpy(out + 4 * i, colours[MAX(self->transparent, 0)], 4);
    for (int pass = 0; pass < (frame->Interlace ? 4 : 1); pass++)
        for (int y = starts[pass]; y < frame->Height; y += frame->Interlace ? steps[pass] : 1) {
            if (!api.DGifGetLine(self->gif, indices, frame->Width)) return false;
            uint8_t *line = out + (frame->Top + y) * screen->stride + 4 * frame->Left;
            for (int x = 0; x < frame->Width; x++) memcpy(line + 4 * x, colours[indices[x]], 4);
        }
    return true;
}

static bool skip_codes(const reader *self) {
    for (GifByteType *block; api.DGifGetCodeNext(self->gif, &block);)
        if (!block) return true;
    return false;
}

static bool discard_lines(const reader *self) {
    uint8_t indices[UINT16_MAX];
    for (int y = 0; y < self->gif->Image.Height; y++)
        if (!api.DGifGetLine(self->gif, indices, self->gif->Image.Width)) return false;
    return true;
}

// Passes over the frames from the present one on, to the trailer or what stands in its place. Fails at a broken one.
static bool pass_frames(reader *self, bool (*pass)(const reader *self), finding *last) {
    while (pass(self)) {
        *last = find_frame(self);
        if (*last != FOUND_FRAME) return true;
        if (!api.DGifGetImageDesc(self->gif)) break;
    }
    return false;
}

static bool walk(reader *self, span file, bool (*pass)(const reader *self), finding *last, failure *why) {
    const bool walked =
        open_reader(self, file, why) && (pass_frames(self, pass, last) || fail_reading(self, self->gif->Error, why));
    close_reader(self);
    return walked;
}

// An animation that is cut after its first frame is refused too. Without a trailer, only decoding tells.
static bool has_all_frames(span file, failure *why) {
    reader self;
    finding last = FOUND_NOTHING;
    return walk(&self, file, skip_codes, &last, why) &&
           (last == FOUND_TRAILER || walk(&self, file, discard_lines, &last, why));
}

static bool decode(painter *out, const image_source *source, failure *why) {
    if (!has_all_frames(source->file, why)) return false;
    const int width = (int)source->header.width, height = (int)source->header.height;
    uint8_t *pixels = pixels_allocate((size_t)4 * width * height);
    if (!pixels) return fail_out_of_memory(why);
    const picture screen = {pixels, (size_t)4 * width, width, height, 4};
    reader self;
    const bool read = open_reader(&self, source->file, why) &&
                      (read_frame(pixels, &screen, &self) || fail_reading(&self, self.gif->Error, why));
    close_reader(&self);
    if (read) picture_paint(out, &screen, source->options);
    free(pixels);
    return read;
}

static span after_end(span file) {
    reader self;
    finding last;
    failure ignored;
    return library_require(&library, &ignored) && walk(&self, file, skip_codes, &last, &ignored) ? self.rest
                                                                                                 : (span){0};
}

const decoder gif_decoder = {"GIF", recognise, &library, read_header, decode, after_end};
#else
static optional_library library = {"reading GIF", .package = "libgif-dev"};
const decoder gif_decoder = {"GIF", recognise, .library = &library};
#endif
