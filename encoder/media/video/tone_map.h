// From HDR video to 8-bit BT.709. It is done here, since many builds of ffmpeg lack the filter that it takes there.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { TRANSFER_SDR, TRANSFER_HLG, TRANSFER_PQ } transfer_function;

enum { TONE_CODES = 1 << 12, TONE_LIGHTS = 1 << 16 };

typedef struct {
    float light[TONE_CODES];    // of a sample's upper bits, where 1 is the white of paper
    uint8_t level[TONE_LIGHTS]; // of the light from 0 to 1
    bool wide_gamut;            // BT.2020
} tone_map;

void tone_map_prepare(tone_map *self, transfer_function transfer, bool wide_gamut);
// `in` has `count` pixels of RGB.
void tone_map_apply(uint8_t *out, const uint16_t *in, size_t count, const tone_map *self);
