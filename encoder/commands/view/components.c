// Principal components by orthogonal iteration, which needs no covariance matrix.
#include "encoder/commands/view/components.h"

#include "base/allocate.h"
#include "base/vectorised.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

// Axes that take longer to settle have nearly equal variances, so a mix of them shows as much.
enum { MAX_ROUNDS = 100 };
static const float SETTLED = 1 - 1e-6f;

// The colours span all but this share of the tokens at each end, so that a few outliers do not grey the rest.
static const double CLIPPED_SHARE = 0.02;

typedef float axis[OUT_WIDTH];

VECTORISED static float dot(const float *a, const float *b) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < OUT_WIDTH; i++) sum += a[i] * b[i];
    return sum;
}

VECTORISED static void add_scaled(float *out, const float *in, float scale) {
    for (int i = 0; i < OUT_WIDTH; i++) out[i] += scale * in[i];
}

// With too few distinct tokens, an axis has nothing left but rounding errors, and becomes zero.
static void orthonormalise(axis axes[COMPONENTS]) {
    for (int c = 0; c < COMPONENTS; c++) {
        const float before = sqrtf(dot(axes[c], axes[c]));
        for (int earlier = 0; earlier < c; earlier++) add_scaled(axes[c], axes[earlier], -dot(axes[c], axes[earlier]));
        const float length = sqrtf(dot(axes[c], axes[c])), scale = length > 1e-5f * before ? 1 / length : 0;
        for (int i = 0; i < OUT_WIDTH; i++) axes[c][i] *= scale;
    }
}

void principal_components(float *scores, const float *tokens, size_t count) {
    axis mean = {0}, axes[COMPONENTS];
    for (size_t token = 0; token < count; token++) add_scaled(mean, tokens + token * OUT_WIDTH, 1 / (float)count);
    for (int c = 0; c < COMPONENTS; c++)
        for (int i = 0; i < OUT_WIDTH; i++) axes[c][i] = sinf((float)((c + 1) * i * i));
    orthonormalise(axes);

    bool settled = false;
    for (int round = 0; round < MAX_ROUNDS && !settled; round++) {
        axis next[COMPONENTS] = {0}, centred;
        for (size_t token = 0; token < count; token++) {
            memcpy(centred, tokens + token * OUT_WIDTH, sizeof centred);
            add_scaled(centred, mean, -1);
            for (int c = 0; c < COMPONENTS; c++)
                add_scaled(next[c], centred, scores[token * COMPONENTS + c] = dot(centred, axes[c]));
        }
        orthonormalise(next);
        settled = true;
        for (int c = 0; c < COMPONENTS; c++) settled &= dot(next[c], axes[c]) >= SETTLED * dot(axes[c], axes[c]);
        memcpy(axes, next, sizeof axes);
    }
}

static int ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

void colour_components(uint8_t *colours, const float *scores, size_t count) {
    float *sorted = allocate(count * sizeof *sorted);
    for (int c = 0; c < COMPONENTS; c++) {
        for (size_t i = 0; i < count; i++) sorted[i] = scores[i * COMPONENTS + c];
        qsort(sorted, count, sizeof *sorted, ascending);
        const size_t clipped = (size_t)(CLIPPED_SHARE * (double)count);
        const float low = sorted[clipped], range = sorted[count - 1 - clipped] - low;
        for (size_t i = 0; i < count; i++) {
            const float level = range > 0 ? (scores[i * COMPONENTS + c] - low) / range : 0.5f;
            colours[3 * i + c] = (uint8_t)lrintf(255 * fminf(fmaxf(level, 0), 1));
        }
    }
    free(sorted);
}
