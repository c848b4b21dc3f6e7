#include "encoder/media/image/levels.h"

#include "base/values.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

enum { LEVELS = 256, RUN = 1020 }; // samples that are widened at once: whole pixels of 1 to 5 channels

// A picture that spans fewer of the 256 levels has lost almost everything. 12 bits in 16 span 16.
enum { FEWEST_LEVELS = 32 };
// One sample in this many, at each end, may be a sensor's hot or dead pixel.
enum { STRAYS_ONE_IN = 2000 };
// So many runs are enough to tell those from the picture.
enum { CENSUS_RUNS = 256 };
// Resampling and colour conversion take floats a little past black and white.
static const double overshoot = 0.25;

static size_t count_samples(const deep_picture *in) { return (size_t)in->width * in->height * in->channels; }

// Returns how many there are from `first` on, up to RUN.
static size_t widen(float out[RUN], const deep_picture *in, size_t first) {
    const size_t count = MIN(RUN, count_samples(in) - first);
#define WIDEN(type)                                                                                                    \
    for (size_t i = 0; i < count; i++) out[i] = (float)((const type *)in->samples)[first + i]
    switch (in->type) {
    case SAMPLE_U16: WIDEN(uint16_t); break;
    case SAMPLE_U32: WIDEN(uint32_t); break;
    case SAMPLE_S8: WIDEN(int8_t); break;
    case SAMPLE_S16: WIDEN(int16_t); break;
    case SAMPLE_S32: WIDEN(int32_t); break;
    case SAMPLE_F32: WIDEN(float); break;
    case SAMPLE_F64: WIDEN(double); break;
    case SAMPLE_F16: values_widen(out, (const uint16_t *)in->samples + first, TYPE_F16, count); break;
    }
    return count;
}

static sample_range find_16_bit_extremes(const uint16_t *samples, size_t count) {
    uint16_t low = UINT16_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, samples[i]);
        high = MAX(high, samples[i]);
    }
    return (sample_range){low, high};
}

// The least and the greatest of the colours. What is not finite marks missing data.
static sample_range find_extremes(const deep_picture *in) {
    if (in->type == SAMPLE_U16 && !in->alpha) return find_16_bit_extremes(in->samples, count_samples(in));
    float low = INFINITY, high = -INFINITY, run[RUN] = {0};
    for (size_t first = 0, count; (count = widen(run, in, first)); first += count)
        for (int c = 0; c < in->channels - in->alpha; c++)
            for (size_t i = c; i < count; i += in->channels) {
                if (!isfinite(run[i])) continue;
                low = MIN(low, run[i]);
                high = MAX(high, run[i]);
            }
    return low <= high ? (sample_range){low, high} : (sample_range){0};
}

typedef struct {
    sample_range range;
    bool high_byte; // in place of rounding
} level_map;

static level_map usual_map(const deep_picture *in) { return (level_map){{0, in->white}, in->white == UINT16_MAX}; }

static uint8_t level_of(float value, const level_map *map) {
    const sample_range range = map->range;
    const double level = map->high_byte ? value / LEVELS : rint((value - range.low) / (range.high - range.low) * 255);
    return level >= 255 ? 255 : level > 0 ? (uint8_t)level : 0;
}

static void apply(const deep_picture *in, const level_map *map) {
    const size_t channels = in->channels, total = count_samples(in);
    uint8_t *out = in->samples;
    if (map->high_byte && in->type == SAMPLE_U16) {
        for (size_t i = 0; i < total; i++) out[i] = ((const uint16_t *)in->samples)[i] >> 8;
        return;
    }
    const level_map opacity = usual_map(in);
    float run[RUN];
    for (size_t first = 0, count; (count = widen(run, in, first)); first += count) {
        for (size_t i = 0; i < count; i++) out[first + i] = level_of(run[i], map);
        for (size_t i = channels - 1; in->alpha && i < count; i += channels)
            out[first + i] = level_of(run[i], &opacity);
    }
}

// What a map does to the colours. A merger is a sample that differs from the one before and gets the same level.
typedef struct {
    size_t counts[LEVELS], samples, mergers;
} level_census;

// Of runs that are `step` samples apart.
static void take_census(level_census *out, const deep_picture *in, const level_map *map, size_t step) {
    const size_t channels = in->channels;
    float run[RUN];
    for (size_t first = 0; first < count_samples(in); first += step) {
        const size_t count = widen(run, in, first);
        for (size_t c = 0; c < channels - in->alpha; c++)
            for (size_t i = c, before = LEVELS; i < count; i += channels) {
                const uint8_t level = level_of(run[i], map);
                out->counts[level]++;
                out->samples++;
                out->mergers += level == before && islessgreater(run[i], run[i - channels]);
                before = level;
            }
    }
}

// How many levels the samples span, less `strays` at each end.
static int count_spanned(const level_census *census, size_t strays) {
    int low = 0, high = LEVELS - 1;
    for (size_t seen = 0; (seen += census->counts[low]) <= strays;) low++;
    for (size_t seen = 0; (seen += census->counts[high]) <= strays;) high--;
    return high - low + 1;
}

// A picture that is flat, or was widened from 8 bits, loses nothing however few levels it spans.
static bool loses_almost_all(const deep_picture *in, const level_map *map, sample_range found) {
    const bool is_narrow = level_of((float)found.high, map) - level_of((float)found.low, map) + 1 < FEWEST_LEVELS;
    level_census census = {0};
    take_census(&census, in, map, RUN * (is_narrow ? 1 : count_samples(in) / RUN / CENSUS_RUNS + 1));
    if (is_narrow) return census.mergers > 0;
    return census.mergers > census.samples / 2 &&
           count_spanned(&census, census.samples / STRAYS_ONE_IN) < FEWEST_LEVELS;
}

static bool holds(sample_range outer, sample_range inner, double leeway) {
    const double margin = leeway * (outer.high - outer.low);
    return outer.low < outer.high && inner.low >= outer.low - margin && inner.high <= outer.high + margin;
}

// Some programs state each picture's own extremes, so the range counts only if the usual one would lose a bit or more.
static bool stated_range_counts(const deep_picture *in, sample_range found, bool usual_fits) {
    const double width = in->stated.high - in->stated.low;
    return isfinite(width) && holds(in->stated, found, 1e-6) && (!usual_fits || width <= in->white / 2);
}

static bool fail_ambiguous(sample_range found, failure *why) {
    return fail(why,
                "its values run from %g to %g, and the file does not say which are black and white; "
                "set the option levels to `stretch` or LOW:HIGH",
                found.low, found.high);
}

bool levels_apply(const deep_picture *in, const levels_choice *choice, failure *why) {
    const sample_range found = find_extremes(in);
    level_map map = usual_map(in);
    const bool usual_fits = !in->is_signed && holds(map.range, found, overshoot);
    bool is_stated = in->white != 1 && in->white < UINT16_MAX; // by the depth itself
    if (choice->kind == LEVELS_RANGE) {
        map = (level_map){.range = choice->range};
    } else if (choice->kind == LEVELS_STRETCH) {
        if (found.low < found.high) map = (level_map){.range = found};
    } else if (stated_range_counts(in, found, usual_fits)) {
        map = (level_map){.range = in->stated};
        is_stated = in->stated.high - in->stated.low < UINT16_MAX; // and not merely the type's
    } else if (!usual_fits) {
        return fail_ambiguous(found, why);
    }
    if (choice->kind == LEVELS_AUTO && !is_stated && loses_almost_all(in, &map, found))
        return fail_ambiguous(found, why);
    apply(in, &map);
    return true;
}
