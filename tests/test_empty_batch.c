// A batch of no images is no work, and leaves its job as it was.
#include "tests/towers.h"
#include "weights/stand_in.h"

TEST_EVERYWHERE(an_empty_batch_succeeds_between_others) {
    tower_job *job = test_job(test_tower(options, test_weights(1, DEFAULT_QK_GAIN)));
    const canvas pixels = test_canvas(1, 1, false);
    const stage embed = {STAGE_EMBED, 0};
    for (int round = 0; round < 2; round++) {
        failure why;
        CHECK(test_encode(job, &pixels, 1, embed, (output_form){0})->finite, "round %d", round);
        CHECK(tower_encode(job, &(tower_batch){.stop = embed}, &why), "%s", why.text);
    }
}
