#include "encoder/media/video/tone_map.h"

#include <math.h>
#include <sys/param.h>

// In nits. BT.2408 puts the white of paper at 203 on a display of 1000, for which most HDR video is made.
static const float paper_white = 203, display_peak = 1000;
// Light below this share of that white is kept. The rest, up to the peak, is eased into what is left.
static const float knee = 0.5f;

// BT.2100's curves. HLG's system gamma is applied to each channel.
static double hlg_nits(double signal) {
    const double scene =
        signal <= 0.5 ? signal * signal / 3 : (exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12;
    return display_peak * pow(scene, 1.2);
}

static double pq_nits(double signal) {
    const double root = pow(signal, 1 / 78.84375);
    return 10000 * pow(fmax(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root), 1 / 0.1593017578125);
}

void tone_map_prepare(tone_map *self, transfer_function transfer, bool wide_gamut) {
    // ffmpeg widens limited-range video by shifting, so that its white is 255 << 8.
    for (int code = 0; code < TONE_CODES; code++) {
        const double signal = fmin((code + 0.5) / TONE_CODES * 256 / 255, 1);
        self->light[code] = (float)((transfer == TRANSFER_HLG ? hlg_nits : pq_nits)(signal) / paper_white);
    }
    for (int i = 0; i < TONE_LIGHTS; i++) // BT.1886
        self->level[i] = (uint8_t)lrint(255 * pow(i / (TONE_LIGHTS - 1.0), 1 / 2.4));
    self->wide_gamut = wide_gamut;
}

// A Möbius curve that leaves the knee with a slope of 1, and reaches 1 at the peak.
static float ease(float light) {
    const float excess = light - knee, bend = 1 / (1 - knee) - 1 / (display_peak / paper_white - knee);
    return MIN(knee + excess / (1 + bend * excess), 1);
}

// All three channels are scaled by the brightest one's factor, which keeps the hue.
void tone_map_apply(uint8_t *out, const uint16_t *in, size_t count, const tone_map *self) {
    static const float to_bt709[2][3][3] = {
        {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
        {{1.6605f, -0.5876f, -0.0728f}, {-0.1246f, 1.1329f, -0.0083f}, {-0.0182f, -0.1006f, 1.1187f}}, // BT.2087
    };
    for (size_t i = 0; i < count; i++, in += 3, out += 3) {
        const float red = self->light[in[0] >> 4], green = self->light[in[1] >> 4], blue = self->light[in[2] >> 4];
        float light[3], brightest = 0;
        for (int c = 0; c < 3; c++) {
            const float *row = to_bt709[self->wide_gamut][c];
            light[c] = MAX(row[0] * red + row[1] * green + row[2] * blue, 0);
            brightest = MAX(brightest, light[c]);
        }
        const float scale = (TONE_LIGHTS - 1) * (brightest > knee ? ease(brightest) / brightest : 1);
        for (int c = 0; c < 3; c++) out[c] = self->level[(int)(light[c] * scale)];
    }
}
