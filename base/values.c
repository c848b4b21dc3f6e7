#include "base/values.h"

#include "base/vectorised.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t read_16(const uint8_t *bytes) {
    uint16_t bits;
    memcpy(&bits, bytes, sizeof bits);
    return bits;
}

static float widen_f16(uint32_t half) {
    const uint32_t magnitude = (half & 0x7fff) << 13;
    const uint32_t bits = (half & 0x7c00) == 0x7c00 ? magnitude | 0x7f800000 : bits_of(float_of(magnitude) * 0x1p112f);
    return float_of(bits | (half & 0x8000) << 16);
}

static uint16_t narrow_f16(float value) {
    const uint32_t sign = bits_of(value) >> 16 & 0x8000, bits = bits_of(fabsf(value));
    if (isnan(value)) return 0x7e00;
    if (fabsf(value) >= 65520.f) return sign | 0x7c00;
    // Floats next to 0.5 are spaced like FP16's subnormals, so the addition does the rounding.
    if (fabsf(value) < 0x1p-14f) return sign | (bits_of(fabsf(value) + 0.5f) - bits_of(0.5f));
    return sign | (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

static uint16_t narrow_bf16(float value) {
    const uint32_t bits = bits_of(value);
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

size_t values_bytes(value_type type, size_t count) {
    return type == TYPE_Q8_0 ? count / Q8_VALUES * Q8_BYTES : count * (type == TYPE_F32 ? 4 : 2);
}

VECTORISED static void widen(float *out, const void *in, value_type type, size_t count) {
    const uint8_t *bytes = in;
    switch (type) {
    case TYPE_F32: memcpy(out, in, count * sizeof *out); break;
    case TYPE_F16:
        for (size_t i = 0; i < count; i++) out[i] = widen_f16(read_16(bytes + 2 * i));
        break;
    case TYPE_BF16:
        for (size_t i = 0; i < count; i++) out[i] = float_of(read_16(bytes + 2 * i) << 16);
        break;
    case TYPE_Q8_0:
        for (size_t i = 0; i < count; i += Q8_VALUES, bytes += Q8_BYTES) {
            const float scale = widen_f16(read_16(bytes));
            for (size_t j = 0; j < Q8_VALUES; j++) out[i + j] = scale * (float)(int8_t)bytes[2 + j];
        }
    }
}

void values_widen(float *out, const void *in, value_type type, size_t count) { widen(out, in, type, count); }

void values_narrow(void *out, value_type type, const float *in, size_t count) {
    uint16_t *halves = out;
    if (type == TYPE_F32) memcpy(out, in, count * sizeof *in);
    if (type == TYPE_F16)
        for (size_t i = 0; i < count; i++) halves[i] = narrow_f16(in[i]);
    if (type == TYPE_BF16)
        for (size_t i = 0; i < count; i++) halves[i] = narrow_bf16(in[i]);
}
