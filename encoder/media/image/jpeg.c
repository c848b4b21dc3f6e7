// JPEG through libjpeg-turbo, whose defaults give Pillow's pixels.
#include "encoder/media/image/boxes.h"
#include "encoder/media/image/decoder.h"

#include <setjmp.h>
#include <stdio.h>
#include <sys/param.h>

#include <jpeglib.h>

#include <jerror.h>

// Each scan is a pass over the whole image. Encoders write about ten; TurboJPEG draws the same line.
enum { MAX_SCANS = 500 };

typedef struct {
    struct jpeg_decompress_struct jpeg; // first, so that the callbacks find the rest
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf on_failure;
    failure *why;
    bool in_scans; // the headers have been read
} reader;

static void on_error(j_common_ptr jpeg) {
    reader *self = (reader *)jpeg;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    switch (jpeg->err->msg_code) {
    case JWRN_JPEG_EOF: fail_cut(self->why, "JPEG"); break;
    case JWRN_HIT_MARKER: fail_damaged(self->why, "JPEG", "its data is cut short"); break;
    case JERR_BAD_PRECISION: fail_unsupported(self->why, "a JPEG with more than 8 bits a sample"); break;
    case JERR_SOF_UNSUPPORTED: fail_unsupported(self->why, "a lossless or hierarchical JPEG"); break;
    case JERR_IMAGE_TOO_BIG: fail(self->why, "past the limit of 65500 pixels on a JPEG's side; scale it down"); break;
    case JERR_OUT_OF_MEMORY: fail_out_of_memory(self->why); break;
    default: fail_damaged(self->why, "JPEG", message);
    }
    longjmp(self->on_failure, 1);
}

// libjpeg only warns of lost data, and invents the pixels. All but the harmless warnings are errors here.
static void on_message(j_common_ptr jpeg, int level) {
    const reader *self = (reader *)jpeg;
    const int code = jpeg->err->msg_code;
    // It supplies a missing end marker, and then says if Huffman codes are missing too. Of arithmetic ones it cannot.
    if (code == JWRN_JPEG_EOF && self->in_scans && !self->jpeg.arith_code) return;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    reader *self = (reader *)jpeg;
    if (self->jpeg.input_scan_number <= MAX_SCANS) return;
    fail(self->why, "the JPEG is past the limit of %d scans; save it again", MAX_SCANS);
    longjmp(self->on_failure, 1);
}

// Reads the header and runs `task`. libjpeg's errors come back here from anywhere inside.
static bool run(reader *self, span file, bool (*task)(reader *, void *), void *argument) {
    self->jpeg.err = jpeg_std_error(&self->errors);
    self->errors.error_exit = on_error;
    self->errors.emit_message = on_message;
    self->progress.progress_monitor = on_progress;
    if (setjmp(self->on_failure)) return false;
    jpeg_create_decompress(&self->jpeg);
    self->jpeg.progress = &self->progress;
    jpeg_mem_src(&self->jpeg, file.data, file.size);
    jpeg_save_markers(&self->jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&self->jpeg, TRUE);
    self->in_scans = true;
    return task(self, argument);
}

static bool with_reader(span file, bool (*task)(reader *, void *), void *argument, failure *why) {
    reader self = {.why = why};
    const bool done = run(&self, file, task, argument);
    jpeg_destroy_decompress(&self.jpeg);
    return done;
}

static bool describe(reader *self, void *result) {
    span exif = {0}, xmp = {0};
    for (jpeg_saved_marker_ptr marker = self->jpeg.marker_list; marker; marker = marker->next) {
        const span segment = {marker->data, marker->data_length};
        if (!exif.size && SPAN_HAS(segment, 0, "Exif\0\0")) exif = segment;
        if (SPAN_HAS(segment, 0, "http://ns.adobe.com/xap/1.0/\0")) xmp = segment;
    }
    const int coefficients = jpeg_has_multiple_scans(&self->jpeg) ? (int)sizeof(JCOEF) * self->jpeg.num_components : 0;
    *(image_header *)result = (image_header){self->jpeg.image_width, self->jpeg.image_height,
                                             orientation_read(exif, xmp), .bytes_per_pixel = coefficients};
    return true;
}

// A file that ends between two scans, with an end marker, draws no warning.
static bool has_all_scans(const struct jpeg_decompress_struct *jpeg) {
    for (int c = 0; c < jpeg->num_components; c++) {
        if (!jpeg->comp_info[c].quant_table) return false;
        for (int i = 0; jpeg->progressive_mode && i < DCTSIZE2; i++)
            if (jpeg->coef_bits[c][i] != 0) return false;
    }
    return true;
}

static bool paint(reader *self, void *out) {
    const bool is_cmyk = self->jpeg.num_components == 4;
    self->jpeg.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&self->jpeg);
    if (!has_all_scans(&self->jpeg)) return fail_damaged(self->why, "JPEG", "it is cut short of its last scans");

    JSAMPARRAY inks =
        is_cmyk ? self->jpeg.mem->alloc_sarray((j_common_ptr)self, JPOOL_IMAGE, 4 * self->jpeg.output_width, 1) : NULL;
    for (band next; painter_next(out, &next);)
        for (int y = 0; y < next.lines; y++) {
            uint8_t *line = next.pixels + y * next.stride;
            jpeg_read_scanlines(&self->jpeg, inks ? inks : &line, 1);
            if (!inks) continue;
            cmyk_to_rgb(*inks, next.width, false);
            memcpy(line, *inks, (size_t)3 * next.width);
        }
    if (self->jpeg.arith_code) jpeg_finish_decompress(&self->jpeg); // only the end marker tells that all is there
    return true;
}

static bool recognise(span file) { return SPAN_HAS(file, 0, "\xff\xd8\xff"); }

static bool read_header(image_source *source, failure *why) {
    return with_reader(source->file, describe, &source->header, why);
}

// The zeros in which an unfinished download ends would pass for codes. Coded data has one after each 0xff, and now and
// then ends with another.
static span without_unfinished_end(span file) {
    const size_t written = span_without_last_zeros(file).size;
    return file.size - written < 2 ? file : span_part(file, 0, written + SPAN_HAS(file, written - 1, "\xff"));
}

static bool decode(painter *out, const image_source *source, failure *why) {
    return with_reader(without_unfinished_end(source->file), paint, out, why);
}

// How many images an MPO's index counts, this one included.
static size_t count_views(span index) {
    enum { NUMBER_OF_IMAGES = 0xb001 };
    return exif_number(index, NUMBER_OF_IMAGES, 1);
}

// Walks the markers to the end of one image. Adds the further images that its metadata claims to `views`.
static span after_view(span rest, size_t *views) {
    enum { FIRST_BARE = 0xd0, END_OF_IMAGE = 0xd9, APP1 = 0xe1, APP2 = 0xe2 };
    while ((rest = SPAN_FIND(rest, "\xff")).size) {
        const uint32_t marker = span_big(rest, 1, 1);
        if (marker == END_OF_IMAGE) return span_from(rest, 2);
        const bool has_length = marker > 1 && marker != 0xff && (marker < FIRST_BARE || marker > END_OF_IMAGE);
        const span segment = span_from(span_part(rest, 2, has_length ? span_big(rest, 2, 2) : 0), 2);
        if (marker == APP2 && SPAN_HAS(segment, 0, "MPF\0")) *views = MAX(*views, count_views(span_from(segment, 4)));
        size_t items = 0; // Android lists depth maps and gain maps in XMP
        for (span text = segment; marker == APP1 && (text = SPAN_FIND(span_from(text, 1), "Item:Mime=\"image/")).size;)
            items++;
        *views = MAX(*views, items);
        rest = span_from(rest, has_length ? 4 + segment.size : 1);
    }
    return rest;
}

// A motion photo goes on with the boxes of a clip.
static span after_end(span file) {
    size_t views = 1, ignored = 0;
    span rest = after_view(file, &views);
    for (size_t i = 1; i < views && rest.size; i++) rest = after_view(rest, &ignored);
    return SPAN_HAS(rest, 4, "ftyp") ? boxes_after_end(rest) : rest;
}

const decoder jpeg_decoder = {"JPEG", recognise, NULL, read_header, decode, after_end};
