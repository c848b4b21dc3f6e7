// The GGUF's hash is from antirez/ds4. The rest is from avifenesh/memra at 49d1d6f6, research/glm5-vision-20260830,
// which ran transformers on revision 04c4e9e9 of the checkpoint.
#include "encoder/commands/check/published.h"

#include "weights/table.h"

const published_answers PUBLISHED = {
    .files = {{"d3087816db95f962a3a74c057b8398e1492458ecd99608f706a400f112a825c6", "the shard of " OFFICIAL_REPOSITORY},
              {"ae23e14c6979e889051b2e4a39351abcdafb161e18e606fae4d8c40095a4bf3a", "ds4's GGUF of the tower"}},
    .patches_sha256 = "4eff4a0c6fb0c2376a34d19a862632922dc695118e169efd06b344d6696855fd",
    .largest_value = 0.15915829,
    .credit = "avifenesh/memra",
};
