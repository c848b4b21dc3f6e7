// Takes the place of tower_encode for scripts/measure-stores.sh, and returns at once with one row for each canvas.
#include "encoder/core/tower.h"

bool idle_encode(tower_job *job, embedding *results, const canvas *canvases, int count, stage stop,
                 const output_form *form, failure *why) __asm__("__wrap_tower_encode");

bool idle_encode(tower_job *job, embedding *results, const canvas *canvases, int count, stage stop,
                 const output_form *form, failure *why) {
    (void)job;
    (void)canvases;
    static const uint16_t ones[WIDTH] = {[0 ... WIDTH - 1] = 0x3c00};
    for (int i = 0; i < count; i++)
        results[i] = (embedding){.values = ones, .rows = 1, .columns = WIDTH, .finite = true};
    return (stop.kind == STAGE_EMBED && form->pool && form->type == TYPE_F16) ||
           fail(why, "this build takes only --stage embed --pool mean --dtype f16");
}
