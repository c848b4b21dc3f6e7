// PBM, PGM and PPM, which hold bare samples. They are read in place.
#include "encoder/media/image/decoder.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    bool text, bitmap;
    int channels;
    int64_t width, height, maximum;
    span samples;
} pnm;

// Takes a number of at most `max_digits` off `rest`, after blanks and comments. Returns -1 if there is none.
static int64_t next_number(span *rest, size_t max_digits) {
    bool comment = false;
    for (; rest->size && (comment || isspace(*rest->data) || *rest->data == '#'); *rest = span_from(*rest, 1))
        comment = (comment || *rest->data == '#') && *rest->data != '\n' && *rest->data != '\r';
    int64_t value = 0;
    size_t digits = 0;
    for (; digits < max_digits && digits < rest->size && isdigit(rest->data[digits]); digits++)
        value = 10 * value + rest->data[digits] - '0';
    *rest = span_from(*rest, digits);
    return digits ? value : -1;
}

static bool parse(pnm *out, span file, failure *why) {
    enum { DIGITS = 12 };
    const int kind = file.data[1] - '1';
    *out = (pnm){.text = kind < 3, .bitmap = kind % 3 == 0, .channels = kind % 3 == 2 ? 3 : 1};
    span rest = span_from(file, 2);
    out->width = next_number(&rest, DIGITS);
    out->height = next_number(&rest, DIGITS);
    out->maximum = out->bitmap ? 1 : next_number(&rest, DIGITS);
    if (!rest.size) return fail_cut(why, "PNM");
    if (out->width < 0 || out->height < 0 || out->maximum < 1 || out->maximum > UINT16_MAX || !isspace(*rest.data))
        return fail_damaged(why, "PNM", "its header is not valid");
    // One blank ends the header, or two bytes if its lines end with CRLF.
    out->samples = span_from(rest, SPAN_HAS(file, 2, "\r\n") && SPAN_HAS(rest, 0, "\r\n") ? 2 : 1);
    return true;
}

static size_t line_bytes(const pnm *in) {
    return in->bitmap ? (in->width + 7) / 8 : in->width * in->channels * (in->maximum > 255 ? 2 : 1);
}

static int64_t read_sample(pnm *in, size_t x, size_t y) {
    if (in->text) return next_number(&in->samples, in->bitmap ? 1 : 6);
    const uint8_t *line = in->samples.data + y * line_bytes(in);
    if (in->bitmap) return line[x / 8] >> (7 - x % 8) & 1;
    return in->maximum > 255 ? line[2 * x] << 8 | line[2 * x + 1] : line[x];
}

static bool is_deep(const pnm *in) { return in->maximum > UINT8_MAX; }
static bool is_ready(const pnm *in) { return !in->text && in->maximum == UINT8_MAX; }

// Deep samples keep their values, in 16 bits, and the others are scaled to 8.
static bool read_samples(void *out, pnm *in, failure *why) {
    for (size_t y = 0, i = 0; y < (size_t)in->height; y++)
        for (size_t x = 0; x < (size_t)in->width * in->channels; x++, i++) {
            const int64_t value = read_sample(in, x, y);
            if (value < 0 && !in->samples.size) return fail_cut(why, "PNM");
            if (value < 0 || value > in->maximum) return fail_damaged(why, "PNM", "a sample is out of range");
            if (is_deep(in))
                ((uint16_t *)out)[i] = value;
            else
                ((uint8_t *)out)[i] = in->bitmap ? 255 * !value : lrint((double)value / (double)in->maximum * 255);
        }
    return true;
}

static bool recognise(span file) {
    return file.size >= 3 && file.data[0] == 'P' && file.data[1] >= '1' && file.data[1] <= '6' &&
           (isspace(file.data[2]) || file.data[2] == '#');
}

static bool read_header(image_source *source, failure *why) {
    pnm in;
    if (!parse(&in, source->file, why)) return false;
    const int held = is_ready(&in) ? 0 : in.channels * (1 + is_deep(&in));
    source->header = (image_header){in.width, in.height, UPRIGHT, held, .deep = is_deep(&in)};
    return true;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    pnm in;
    if (!parse(&in, source->file, why)) return false;
    if (!in.text && in.samples.size < line_bytes(&in) * in.height) return fail_cut(why, "PNM");

    picture whole = {in.samples.data, in.width * in.channels, (int)in.width, (int)in.height, in.channels};
    uint8_t *samples = NULL;
    if (!is_ready(&in)) {
        whole.pixels = samples = pixels_allocate(whole.stride * whole.height * (1 + is_deep(&in)));
        if (!samples) return fail_out_of_memory(why);
    }
    const deep_picture deep = {samples,      SAMPLE_U16,  whole.width,
                               whole.height, in.channels, .white = (double)in.maximum};
    const bool read = is_ready(&in) || (read_samples(samples, &in, why) &&
                                        (!is_deep(&in) || levels_apply(&deep, &source->options->levels, why)));
    if (read) picture_paint(out, &whole, source->options);
    free(samples);
    return read;
}

static span after_end(span file) {
    pnm in;
    failure ignored;
    if (!parse(&in, file, &ignored) || !image_within_limits(in.width, in.height, &ignored)) return (span){0};
    return in.text ? SPAN_FIND(in.samples, "\nP") : span_from(in.samples, line_bytes(&in) * in.height);
}

const decoder pnm_decoder = {"PNM", recognise, NULL, read_header, decode, after_end};
