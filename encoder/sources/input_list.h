// Inputs in the order of their positions, in bounded memory:
//     input_list_rewind(list);
//     for (input item; input_list_next(list, &item); input_free(&item)) ...
#pragma once
#include "base/sorted_map.h"
#include "encoder/sources/input.h"

// An empty one is all zeros.
typedef struct {
    sorted_map *entries;
    size_t count;
    size_t new_outputs[INPUT_KINDS]; // how many of each kind replace no earlier result
} input_list;

void input_list_free(input_list *self);
// Adds a copy of an input that is not a member of an archive.
void input_list_add(input_list *self, const input *item);

void input_list_rewind(const input_list *self);
// Gives a copy, which the caller frees.
bool input_list_next(const input_list *self, input *out);
