// Takes the place of tower_encode for scripts/measure-stores.sh, and returns at once.
#include "encoder/core/tower.h"

#include <string.h>

bool idle_encode(tower_job *job, const tower_batch *batch, failure *why) __asm__("__wrap_tower_encode");

bool idle_encode(tower_job *job, const tower_batch *batch, failure *why) {
    (void)job;
    (void)why;
    for (embedding *result = batch->results; result < batch->results + batch->count; result++) {
        memset(result->values, 0x3c, embedding_bytes(result));
        result->finite = true;
    }
    return true;
}
