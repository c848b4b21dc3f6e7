#include "encoder/media/image/lab.h"

#include <math.h>

// From X, Y and Z, each as a share of the white point's, to linear sRGB. D50's includes Bradford's adaptation.
static const float to_linear[2][3][3] = {
    {{3.079955f, -1.537139f, -0.542816f}, {-0.921259f, 1.876011f, 0.045247f}, {0.052887f, -0.204026f, 1.151139f}},
    {{3.021727f, -1.616867f, -0.404860f}, {-0.943748f, 1.916142f, 0.027607f}, {0.069371f, -0.228991f, 1.159620f}},
};

static float uncompressed(float value) {
    const float knee = 6.0f / 29;
    return value > knee ? value * value * value : 3 * knee * knee * (value - 4.0f / 29);
}

static uint8_t srgb_level(float linear) {
    const float encoded = linear <= 0.0031308f ? 12.92f * linear : 1.055f * powf(linear, 1 / 2.4f) - 0.055f;
    return (uint8_t)lrintf(255 * fminf(fmaxf(encoded, 0), 1));
}

void lab_to_rgb(void *pixels, size_t count, int channels, lab_encoding encoding) {
    uint8_t *out = pixels;
    for (size_t i = 0; i < count * channels; i += channels) {
        uint16_t in[4] = {0};
        for (int c = 0; c < channels; c++) in[c] = encoding.wide ? ((uint16_t *)pixels)[i + c] : out[i + c] << 8;
        const uint16_t sign = encoding.offset ? 0x8000 : 0;
        const float a = (int16_t)(in[1] ^ sign) / 256.0f, b = (int16_t)(in[2] ^ sign) / 256.0f;
        const float y = ((float)in[0] / (encoding.wide && !encoding.offset ? 655.35f : 652.8f) + 16) / 116;
        const float xyz[] = {uncompressed(y + a / 500), uncompressed(y), uncompressed(y - b / 200)};
        for (int c = 0; c < 3; c++) {
            const float *row = to_linear[encoding.d50][c];
            out[i + c] = srgb_level(row[0] * xyz[0] + row[1] * xyz[1] + row[2] * xyz[2]);
        }
        if (channels == 4) out[i + 3] = in[3] >> 8;
    }
}
