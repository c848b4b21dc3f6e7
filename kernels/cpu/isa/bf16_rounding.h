// Half precision's remedies for rounding, which isa.h describes.
#pragma once

// A row follows if its distance from the leader is under this share of its length. Otherwise there is little to gain,
// and a leader that is far larger would swamp it.
static const float FOLLOWING_DISTANCE = 0.6f;

TARGET static row_mask find_followers(const line *values, int count) {
    vector distance = {0}, length = {0};
    for (int i = 0; i < count; i++) {
        const vector own = VECTOR(values[i], 0), difference = own - leader_of(own);
        distance = fused(difference, difference, distance);
        length = fused(own, own, length);
    }
    const row_mask all_but_leader = 0xfffe;
    return _mm512_mask_cmplt_ps_mask(all_but_leader, distance, length * (FOLLOWING_DISTANCE * FOLLOWING_DISTANCE));
}

TARGET static void add_leader(line *sums, int count, row_mask followers) {
    for (int i = 0; i < count; i++) {
        const vector own = VECTOR(sums[i], 0);
        VECTOR(sums[i], 0) = _mm512_mask_add_ps(own, followers, own, leader_of(own));
    }
}

// The golden ratio spaces the thresholds of any run of rows evenly.
TARGET static void dither(line *values, int count, int first_row, row_mask rows) {
    const vector_bits offsets = (LANE_NUMBERS + (uint32_t)first_row) * 0x9e3779b9u >> 16;
    for (int i = 0; i < count; i++) {
        const vector own = VECTOR(values[i], 0), rounded = (vector)(((vector_bits)own + offsets) & 0xffff0000);
        VECTOR(values[i], 0) = _mm512_mask_mov_ps(own, _mm512_mask_cmpord_ps_mask(rows, own, own), rounded);
    }
}

TARGET static void keep_remainders(line *values, int count) {
    for (int i = 0; i < count; i += 2) {
        const vector_bits words = rounded_words(VECTOR(values[i], 0), VECTOR(values[i + 1], 0));
        VECTOR(values[i], 0) -= first_of(words);
        VECTOR(values[i + 1], 0) -= second_of(words);
    }
}

#define ROUNDING_KERNELS                                                                                               \
    .find_followers = find_followers, .add_leader = add_leader, .dither = dither, .keep_remainders = keep_remainders
