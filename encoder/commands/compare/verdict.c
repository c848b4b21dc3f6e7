// Matches two arrays' shapes, chooses the bounds, and applies them.
#include "encoder/commands/compare/verdict.h"

#include "base/allocate.h"
#include "encoder/core/tower.h"
#include "kernels/cpu/patches.h"

#include <math.h>

// Errors gather in a few tokens. But a token that is zeroed or unrelated is off by 1 or more, and must always fail.
double row_tolerance(double overall) { return fmin(10 * overall, fmax(0.5, 2 * overall)); }

static const cJSON *recorded(const stored_array *array, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(array->record, key);
}

static bool records(const stored_array *array, const char *key, const char *value) {
    const char *text = cJSON_GetStringValue(recorded(array, key));
    return text && strcmp(text, value) == 0;
}

// The most that rounding to the stored type moves a value.
static double storage_error(const stored_array *array) {
    if (array->type == TYPE_BF16 || records(array, "dtype", "bf16")) return 0x1p-8;
    return array->type == TYPE_F16 || records(array, "dtype", "f16") ? 0x1p-11 : 0;
}

static bool is_exact(const stored_array *array, unrecorded_precision unrecorded) {
    if (recorded(array, "precision")) return records(array, "precision", "exact");
    return unrecorded == BY_STORED_TYPE ? storage_error(array) == 0 : unrecorded == TAKEN_AS_EXACT;
}

static void choose_bounds(verdict *self, const stored_array pair[2], const criteria *wanted) {
    // Patches involve no arithmetic of the tower's, so one record of that stage speaks for both files.
    const bool patches = records(&pair[0], "stage", "patches") || records(&pair[1], "stage", "patches");
    const bool exact = patches || (is_exact(&pair[0], wanted->unrecorded) && is_exact(&pair[1], wanted->unrecorded));
    const double rounding = storage_error(&pair[0]) + storage_error(&pair[1]);
    self->overall = exact ? FLOAT32_TOLERANCE + rounding : HALF_TOLERANCE;
    self->basis =
        exact ? "the provisional default for float32 arithmetic" : "the provisional default for 16-bit arithmetic";
    if (!isnan(wanted->overall)) {
        self->overall = wanted->overall;
        self->basis = "--tolerance";
    }
    // A pooled row is a whole image, and has the bound that it would have in a file of its own.
    const bool pooled = records(&pair[0], "pool", "mean") || records(&pair[1], "pool", "mean");
    self->per_row = pooled ? self->overall : row_tolerance(self->overall);
    if (!isnan(wanted->per_row)) self->per_row = wanted->per_row;
    if (wanted->bitwise) {
        self->overall = self->per_row = 0;
        self->basis = "--bitwise";
    }
}

// As JSON, for the caller to free; NULL if it is unknown.
static char *setting_text(const stored_array *array, const char *key) {
    if (recorded(array, key)) return allocated(cJSON_PrintUnformatted(recorded(array, key)));
    // The official epsilon is left out of a record.
    return !strcmp(key, "block_eps") && recorded(array, "weights") ? format_text("%g", NORM_EPSILON) : NULL;
}

static void name_mismatches(failure *out, const stored_array pair[2]) {
    static const char *const keys[] = {"weights", "stand_in",   "backend",    "precision", "block_eps",  "stage",
                                       "dtype",   "pool",       "normalize",  "streams",   "min_tokens", "max_tokens",
                                       "fps",     "max_frames", "background", "levels",    "dpi",        NULL};
    for (const char *const *key = keys; *key; key++) {
        char *golden = setting_text(&pair[0], *key), *candidate = setting_text(&pair[1], *key);
        if (golden && candidate && strcmp(golden, candidate) != 0)
            fail(out, "%s%s%s %.40s against %.40s", out->text, out->text[0] ? ", " : "", *key, golden, candidate);
        free(golden);
        free(candidate);
    }
}

// Without its sides of 1, so that a batch of one equals its only member.
static tensor_shape squeezed(const tensor_shape *shape) {
    tensor_shape out = {0};
    for (int i = 0; i < shape->rank; i++)
        if (shape->sides[i] != 1) out.sides[out.rank++] = shape->sides[i];
    return out;
}

static failure shape_text(const stored_array *array) {
    failure out = {0};
    for (int i = 0; i < array->shape.rank; i++)
        fail(&out, "%s%s%ld", out.text, i ? ", " : "", (long)array->shape.sides[i]);
    fail(&out, array->is_raw ? "%s raw values" : "[%s]", out.text);
    return out;
}

static const char *raw_hint(const stored_array *raw, const stored_array *other) {
    if (raw->is_raw && 2 * raw->count == other->count) return "; for 16-bit raw values, add --raw-dtype";
    if (raw->is_raw && raw->count % other->count == 0) return "; if they repeat each row, encode with --streams";
    return "";
}

static bool match_shapes(row_layout *layout, const stored_array pair[2], failure *why) {
    const tensor_shape golden = squeezed(&pair[0].shape), candidate = squeezed(&pair[1].shape);
    const size_t count = pair[0].count, raw = !pair[0].is_raw;
    if (count != pair[1].count ||
        (!pair[raw].is_raw && memcmp(golden.sides, candidate.sides, sizeof golden.sides) != 0))
        return fail(why, "the shapes differ: %s against %s%s", shape_text(&pair[0]).text, shape_text(&pair[1]).text,
                    raw_hint(&pair[raw], &pair[!raw]));

    tensor_shape shape = pair[0].is_raw ? candidate : golden;
    if (shape.rank < 2) {
        const int widths[] = {OUT_WIDTH, PATCH_VALUES, WIDTH};
        size_t columns = count;
        for (int i = 2; i >= 0; i--) columns = count % widths[i] ? columns : (size_t)widths[i];
        shape = (tensor_shape){2, {(int64_t)(count / columns), (int64_t)columns}};
    }
    *layout = (row_layout){.shape = shape, .columns = shape.sides[shape.rank - 1]};
    layout->rows = count / layout->columns;
    layout->streams = shape.rank == 3 ? shape.sides[1] : 1;
    return true;
}

static bool read_grid(int grid[3], const stored_array *array) {
    const cJSON *sides = recorded(array, "grid_thw");
    for (int i = 0; i < 3; i++) {
        const double side = cJSON_GetNumberValue(cJSON_GetArrayItem(sides, i));
        if (!(side >= 1 && side <= CELL_PATCHES * MAX_BATCH_TOKENS)) return false;
        grid[i] = (int)side;
    }
    return grid[1] % 2 == 0 && grid[2] % 2 == 0;
}

static bool match_grids(row_layout *layout, const stored_array pair[2], const criteria *wanted, failure *why) {
    int a[3], b[3];
    const bool has_a = read_grid(a, &pair[0]), has_b = read_grid(b, &pair[1]);
    if (has_a && has_b && memcmp(a, b, sizeof a) != 0)
        return fail(why, "the grids differ: %dx%dx%d against %dx%dx%d", a[0], a[1], a[2], b[0], b[1], b[2]);
    const int *grid = has_a ? a : has_b ? b : wanted->grid;
    const int per_side = layout->columns == OUT_WIDTH ? 2 : 1, across = grid[2] / per_side, down = grid[1] / per_side;
    if ((size_t)grid[0] * across * down * layout->streams != layout->rows) return true;
    layout->side = per_side * PATCH;
    layout->across = across;
    layout->down = down;
    return true;
}

row_place place_of_row(const row_layout *layout, size_t row) {
    const size_t index = row / layout->streams, per_pair = (size_t)layout->across * layout->down;
    if (layout->side == 0) return (row_place){.index = index};
    const int within = (int)(index % per_pair);
    const patch_place place = layout->side == CELL ? (patch_place){within / layout->across, within % layout->across}
                                                   : patch_place_of(&(canvas){.width = layout->across * PATCH}, within);
    return (row_place){index, (int)(index / per_pair), place.row, place.column};
}

static bool within_bounds(verdict *self, bool bitwise) {
    const difference *found = &self->found;
    const size_t columns = self->layout.columns;
    for (int side = 0; side < 2; side++)
        if (found->not_finite[side])
            return fail(&self->cause, "the %s has NaN or infinity in %zu of its values, first at row %zu, column %zu",
                        side ? "candidate" : "golden", found->not_finite[side], found->not_finite_at[side] / columns,
                        found->not_finite_at[side] % columns);
    if (bitwise && found->unequal)
        return fail(&self->cause, "the bits differ in %zu of %zu values", found->unequal, self->layout.rows * columns);
    if (found->relative_l2 > self->overall) return fail(&self->cause, "the relative L2 is over its bound");
    return found->worst_row_l2 <= self->per_row || fail(&self->cause, "the worst token is over its bound");
}

static bool would_pass_as_half(verdict strict, const stored_array pair[2], criteria wanted) {
    wanted.unrecorded = TAKEN_AS_HALF;
    choose_bounds(&strict, pair, &wanted);
    return within_bounds(&strict, wanted.bitwise);
}

verdict verdict_of(float **row_l2, const stored_array pair[2], const criteria *wanted) {
    verdict self = {0};
    name_mismatches(&self.mismatches, pair);
    self.measured =
        match_shapes(&self.layout, pair, &self.cause) && match_grids(&self.layout, pair, wanted, &self.cause);
    if (row_l2) *row_l2 = self.measured ? allocate(self.layout.rows * sizeof **row_l2) : NULL;
    if (!self.measured) return self;
    choose_bounds(&self, pair, wanted);
    self.found = difference_of(row_l2 ? *row_l2 : NULL, pair, self.layout.columns);
    self.passed = within_bounds(&self, wanted->bitwise);
    self.would_pass_as_half = !self.passed && would_pass_as_half(self, pair, *wanted);
    return self;
}
