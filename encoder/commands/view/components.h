// The principal components of an image's tokens, as colours.
#pragma once
#include "kernels/model.h"

enum { COMPONENTS = 3 };

// scores [count, COMPONENTS] = the centred tokens [count, OUT_WIDTH] along their axes of greatest variance, in order.
void principal_components(float *scores, const float *tokens, size_t count);

// colours [count, 3]: each component is spread over one of red, green and blue.
void colour_components(uint8_t *colours, const float *scores, size_t count);
