// How far one array is from another, as a whole and row by row.
#pragma once
#include "encoder/formats/array.h"

typedef struct {
    double relative_l2; // |candidate - golden| / |golden|
    double cosine;
    double largest; // of the absolute differences
    size_t largest_at;
    double worst_row_l2; // the largest relative L2 of one row
    size_t worst_row;
    size_t unequal;                         // values whose bits differ
    size_t not_finite[2], not_finite_at[2]; // in the golden and the candidate; the figures above leave them out
} difference;

// The relative L2, or infinity if a value is not finite.
double difference_l2(const difference *found);

// Both have the same count of values, a multiple of `columns`. `row_l2`, unless NULL, gets each row's relative L2,
// which is infinite where a value is not finite.
difference difference_of(float *row_l2, const stored_array pair[2], size_t columns);
