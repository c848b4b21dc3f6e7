// transformers' smart_resize and resize. Each operation keeps its order there: the rounding of doubles decides sizes.
#include "encoder/media/image/geometry.h"

#include "kernels/kernels.h"

#include <math.h>

enum { TOKEN_PIXELS = 2 * CELL * CELL };

typedef struct {
    double width, height;
} extent;

static extent whole_cells(double width, double height) {
    return (extent){ceil(fmax(width, 1) / CELL) * CELL, ceil(fmax(height, 1) / CELL) * CELL};
}

static double area(extent size) { return size.width * size.height; }

// The canvas of the tallest content that fits, or one cell if none does.
static extent shrink(double width, double height, double frames, double max_pixels) {
    extent best = {CELL, CELL};
    for (int low = 1, high = (int)height; low <= high;) {
        const int middle = (low + high) / 2;
        const extent candidate = whole_cells(floor(width * middle / height), middle);
        if (frames * area(candidate) <= max_pixels) {
            best = candidate;
            low = middle + 1;
        } else {
            high = middle - 1;
        }
    }
    return best;
}

bool layout_choose(layout *out, int width, int height, int frames, int min_tokens, int max_tokens, failure *why) {
    const double min_pixels = (double)min_tokens * TOKEN_PIXELS, max_pixels = (double)max_tokens * TOKEN_PIXELS;
    const double pixels = (double)frames * height * width;
    const double paired_frames = fmax(2, nearbyint(frames / 2.0) * 2); // half to even, as Python rounds
    if (max_tokens < paired_frames / 2)
        return fail(why, "needs at least %.0f tokens; raise the option max_tokens", paired_frames / 2);

    extent target = whole_cells(width, height);
    if (paired_frames * area(target) < min_pixels) {
        const double growth = sqrt(min_pixels / pixels);
        target = whole_cells(ceil(width * growth), ceil(height * growth));
    }
    if (paired_frames * area(target) > max_pixels) target = shrink(width, height, paired_frames, max_pixels);
    if (area(target) / (CELL * CELL) > MAX_BATCH_TOKENS)
        return fail(why, "would be %.0f tokens at once, and the limit is %d; lower the option max_tokens",
                    area(target) / (CELL * CELL), MAX_BATCH_TOKENS);

    double scale = fmin(target.height / height, target.width / width);
    if (pixels >= min_pixels) scale = fmin(1, scale);
    *out = (layout){
        .width = width,
        .height = height,
        .content_width = (int)fmax(1, fmin(target.width, floor(width * scale))),
        .content_height = (int)fmax(1, fmin(target.height, floor(height * scale))),
        .canvas_width = (int)target.width,
        .canvas_height = (int)target.height,
    };
    return true;
}
