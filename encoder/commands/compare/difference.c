// One pass over two arrays, in doubles.
#include "encoder/commands/compare/difference.h"

#include <math.h>
#include <sys/param.h>

typedef struct {
    double golden, candidate, error, product;
    bool spoilt;
} square_sums;

static double relative(const square_sums *sums) {
    const double ratio = sums->error == 0 ? 0 : sqrt(sums->error / sums->golden);
    return isnan(ratio) ? INFINITY : ratio;
}

static void add_chunk(difference *found, square_sums *row, const stored_array pair[2], size_t first, size_t count) {
    double values[2][ARRAY_CHUNK];
    for (int side = 0; side < 2; side++) array_values(values[side], &pair[side], first, count);
    for (size_t i = 0; i < count; i++) {
        const double golden = values[0][i], candidate = values[1][i], gap = fabs(candidate - golden);
        found->unequal += golden != candidate || signbit(golden) != signbit(candidate);
        if (!isfinite(golden) || !isfinite(candidate)) {
            for (int side = 0; side < 2; side++)
                if (!isfinite(values[side][i]) && found->not_finite[side]++ == 0)
                    found->not_finite_at[side] = first + i;
            row->spoilt = true;
            continue;
        }
        if (gap > found->largest) {
            found->largest = gap;
            found->largest_at = first + i;
        }
        row->golden += golden * golden;
        row->candidate += candidate * candidate;
        row->product += golden * candidate;
        row->error += gap * gap;
    }
}

double difference_l2(const difference *found) {
    return found->not_finite[0] || found->not_finite[1] ? INFINITY : found->relative_l2;
}

difference difference_of(float *row_l2, const stored_array pair[2], size_t columns) {
    difference found = {0};
    square_sums all = {0};
    for (size_t index = 0; index < pair[0].count / columns; index++) {
        square_sums row = {0};
        for (size_t column = 0; column < columns; column += ARRAY_CHUNK)
            add_chunk(&found, &row, pair, index * columns + column, MIN(ARRAY_CHUNK, columns - column));
        const double error = relative(&row);
        if (error > found.worst_row_l2) {
            found.worst_row_l2 = error;
            found.worst_row = index;
        }
        if (row_l2) row_l2[index] = row.spoilt ? INFINITY : (float)error;
        all.golden += row.golden;
        all.candidate += row.candidate;
        all.error += row.error;
        all.product += row.product;
    }
    const double lengths = sqrt(all.golden) * sqrt(all.candidate);
    found.relative_l2 = relative(&all);
    found.cosine = all.error == 0 ? 1 : lengths == 0 ? 0 : all.product / lengths;
    return found;
}
