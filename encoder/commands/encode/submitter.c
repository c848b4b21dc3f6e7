// Submits the inputs to the encoder, well ahead of the writers. Their files are read on the encoder's own threads.
#include "base/allocate.h"
#include "encoder/commands/encode/queue.h"
#include "encoder/commands/wording.h"

#include <sys/param.h>

enum {
    MAX_TASKS = 4096,           // four batches of the smallest images
    MAX_HELD_BYTES = 256 << 20, // an archive's members are in memory from the start
};

static int fetch(void *context, const void **bytes, size_t *size, glmvis_error *error) {
    input *source = &((task *)context)->item->source;
    failure why;
    if (!input_read(source, false, &why)) {
        give_error(error, &why);
        return -1;
    }
    *bytes = source->file.bytes;
    *size = source->file.size;
    return 0;
}

static void release(void *context, int was_decoded) {
    task *work = context;
    pipeline *self = work->shared;
    input *source = &work->item->source;
    if (was_decoded && self->options.target->resumable) input_checksum(source);
    failure why;
    if (!input_is_intact(source, &why)) work->read_error = copy_text(why.text);
    contents_free(&source->file);
    if (!work->held_bytes) return;
    pthread_mutex_lock(&self->lock);
    self->held_bytes -= work->held_bytes;
    pthread_cond_signal(&self->may_submit);
    pthread_mutex_unlock(&self->lock);
}

static bool submit(task *work, failure *why) {
    pipeline *self = work->shared;
    input *source = &work->item->source;
    request_options wanted = self->wanted;
    const char *path;
    if (input_prepare(&path, source, &wanted.media)) input_stamp(source);
    const glmvis_input given = {
        .struct_size = sizeof given, .path = path, .fetch = path ? NULL : fetch, .release = release, .context = work};
    glmvis_error error;
    work->request = glmvis_submit(self->options.encoder, &given, &wanted, &error);
    if (!work->request) *why = failure_of_error(&error);
    return work->request != NULL;
}

static void await_room(pipeline *self) {
    pthread_mutex_lock(&self->lock);
    while (self->submitted - self->finished >= MAX_TASKS || self->held_bytes >= MAX_HELD_BYTES || self->outcome.stopped)
        pthread_cond_wait(&self->may_submit, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void add_task(pipeline *self, const input *source) {
    task *work = allocate(sizeof *work);
    work->shared = self;
    work->item = allocate(sizeof *work->item);
    work->item->source = *source;
    work->held_bytes = source->error ? 0 : source->file.size / MAX(source->file.shares, 1);
    pthread_mutex_lock(&self->lock);
    self->held_bytes += work->held_bytes;
    pthread_mutex_unlock(&self->lock);

    failure why;
    if (source->error) {
        contents_free(&work->item->source.file);
        fail(&why, "%s", source->error);
        reword_for_command_line(&why);
        result_fail(work->item, why.text);
    } else if (!submit(work, &why)) {
        pipeline_stop(self, &why);
    }
    pthread_mutex_lock(&self->lock);
    work->turn = self->submitted++;
    STAILQ_INSERT_TAIL(&self->tasks, work, link);
    pthread_cond_signal(&self->has_task);
    pthread_mutex_unlock(&self->lock);
}

void *run_submitter(void *shared) {
    pipeline *self = shared;
    for (input source; next_admitted(self, &source); await_room(self)) add_task(self, &source);
    pthread_mutex_lock(&self->lock);
    self->has_submitted_all = true;
    pthread_mutex_unlock(&self->lock);
    sem_post(&self->ended);
    return NULL;
}
