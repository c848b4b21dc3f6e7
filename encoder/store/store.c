// What the three stores share.
#include "encoder/store/store.h"

#include "base/allocate.h"

void result_free(result *item) {
    input_free(&item->source);
    XXH3_freeState(item->out.checksum);
    description_free(&item->what);
    free(item->error);
    free(item);
}

void result_fail(result *item, const char *error) {
    if (!item->error) item->error = copy_text(error);
}

void result_aim(result *item, const store *target, int descriptor, const char *name, long start, bool checked) {
    item->out = (output){.kind = target->options.kind,
                         .settings = target->options.settings,
                         .what = &item->what,
                         .descriptor = descriptor,
                         .name = name,
                         .start = start,
                         .checksum = checked ? allocated(XXH3_createState()) : NULL};
    if (checked) XXH3_64bits_reset(item->out.checksum);
    item->begun = true;
}

void result_take_checksum(result *item) {
    item->checksum = XXH3_64bits_digest(item->out.checksum);
    XXH3_freeState(item->out.checksum);
    item->out.checksum = NULL;
}

void store_settle(const store *self, result *item) {
    self->options.listener.settled(self->options.listener.context, item);
    result_free(item);
}
