// From an image file's bytes to the canvas that the tower reads. All of it may run on many threads at once.
#pragma once
#include "base/failure.h"
#include "encoder/media/image/levels.h"
#include "kernels/cpu/patches.h"

typedef enum { BACKGROUND_AUTO, BACKGROUND_COLOUR, BACKGROUND_DROP } background_kind;

typedef struct {
    int min_tokens, max_tokens;
    background_kind background;
    uint8_t colour[3];
    levels_choice levels;
} image_options;

// What a file's header tells.
typedef struct {
    int width, height; // upright
    int canvas_width, canvas_height;
    size_t peak_bytes; // the most that image_load holds at once, beside the file
    bool deep;         // it has 16-bit, signed or float samples, to which the levels apply
    bool is_revised;   // release 0.1.0 may have taken other pixels from it
} image_plan;

// The largest file that is read as an image.
#define MAX_IMAGE_FILE_BYTES ((size_t)1 << 31)
// Above the largest phone photograph, 16384 x 12288.
enum { MAX_IMAGE_PIXELS = 250000000, MAX_IMAGE_SIDE = 1000000 };
bool image_within_limits(int64_t width, int64_t height, failure *why);

// Reads the header only, and refuses what is not an image or is past the limits. The failures of this function and
// the next give the cause; the caller adds the file's name.
bool image_inspect(image_plan *plan, const uint8_t *file, size_t size, const image_options *options, failure *why);

// Decodes, turns upright, flattens, resizes and pads. Fills in `plan` as image_inspect does.
bool image_load(canvas *out, image_plan *plan, const uint8_t *file, size_t size, const image_options *options,
                failure *why);
void canvas_free(canvas *pixels);

// As image_load, for one of `frames` frames that share the budget. Returns the frame, for the caller to free.
uint8_t *image_load_frame(image_plan *plan, const uint8_t *file, size_t size, int frames, const image_options *options,
                          failure *why);

// The same two for one page of a TIFF, by its place in tiff_find_pages. The others refuse a file of several pages.
bool image_inspect_page(image_plan *plan, const uint8_t *file, size_t size, uint64_t directory,
                        const image_options *options, failure *why);
uint8_t *image_load_page(image_plan *plan, const uint8_t *file, size_t size, uint64_t directory,
                         const image_options *options, failure *why);

// Whether a file starts as one of the formats does, even one whose library is missing.
bool image_has_signature(const uint8_t *file, size_t size);
// Whether another image follows the first, as after `cat`. An MPO's views and a motion photo's clip are not others.
bool image_is_joined(const uint8_t *file, size_t size);

// Whether a file's name ends like that of an image, in any letter case.
bool image_has_extension(const char *name);
// The same for any list of extensions, which have no dots and end with NULL.
bool has_extension(const char *name, const char *const *extensions);
// The formats that this build reads, as "JPEG, PNG, ...".
const char *image_formats(void);
