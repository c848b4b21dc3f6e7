// The principal components behind `glmvis view`.
#include "encoder/commands/view/components.h"
#include "tests/check.h"

#include <math.h>

enum { TOKENS = 64 };
static float tokens[TOKENS][OUT_WIDTH], scores[TOKENS][COMPONENTS];

// Square waves of different periods are uncorrelated, over tokens and over columns alike.
static float wave(int index, int which) { return index >> which & 1 ? 1.f : -1.f; }

TEST(components_come_in_order_of_variance) {
    const float amplitudes[] = {8, 4, 2, 1};
    for (int token = 0; token < TOKENS; token++)
        for (int i = 0; i < OUT_WIDTH; i++) {
            tokens[token][i] = 50; // a mean far larger than any of them
            for (int c = 0; c < 4; c++) tokens[token][i] += amplitudes[c] * wave(token, c) * wave(i, c) / 64;
        }
    principal_components(*scores, *tokens, TOKENS);
    for (int c = 0; c < COMPONENTS; c++)
        for (int token = 0; token < TOKENS; token++) {
            const float expected = amplitudes[c] * wave(token, c) * copysignf(1, scores[0][c] * wave(0, c));
            CHECK(fabsf(scores[token][c] - expected) < 0.02f, "component %d is %g, not %g", c, scores[token][c],
                  expected);
        }
}

TEST(equal_tokens_are_grey) {
    uint8_t colours[TOKENS * 3];
    for (int token = 0; token < TOKENS; token++)
        for (int i = 0; i < OUT_WIDTH; i++) tokens[token][i] = (float)i / 7;
    for (int count = 1; count <= TOKENS; count += 21) {
        principal_components(*scores, *tokens, count);
        colour_components(colours, *scores, count);
        for (int i = 0; i < 3 * count; i++) CHECK(colours[i] == 128, "%d tokens give the level %d", count, colours[i]);
    }
}
