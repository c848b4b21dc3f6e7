// How the operands of a product lie in memory.
//
// Activations are transposed. Sixteen rows make a panel, in which each row has a vector lane to itself and each feature
// is one line. So no sum, norm or softmax crosses lanes, and work can be cut in any way with the same bits. It also
// makes weights the left operand, which AMX and broadcasts read in the order that they have in the file.
//
// A word is one float, or the BF16 of two neighbouring values. A product goes through its depth in steps of 16 words.
// An operand may be split into parts, the first the largest, whose sum is its value.
//
// In half precision, rows that are alike would be rounded with the same error, which no average removes. So a panel's
// first row leads, and those that are near it follow: they are packed as their small differences from the rounded
// leader, and get its sums added after the product.
//
//     a panel of floats     [features] lines of 16 rows
//     a packed panel        [steps][parts][16 words] lines of 16 rows
//     a strip of weights    [parts][steps][STRIP features] lines of 16 words
#pragma once
#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LANES = 16, // the words of a line, the rows of a panel, and the lines of a step
    STRIP = 64, // the features that a micro-kernel computes at once: one head
    PANEL_PAIR = 2,
    MAX_PARTS = 3,
};

typedef struct {
    alignas(64) float lanes[LANES];
} line;

typedef uint16_t row_mask; // a bit for each row of a panel

typedef struct {
    line *lines;
    size_t part_lines; // from one part to the next
} strip;

static inline int divide_up(int a, int b) { return (a + b - 1) / b; }
