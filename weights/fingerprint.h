// A hash of the tower's values and epsilon that does not depend on the file's layout or on the type that stores them.
#pragma once
#include "kernels/model.h"

// Reads every tensor, on all cores.
uint64_t fingerprint_of(const model *weights);
