// The pipeline's first stage: takes inputs in order, and decodes them side by side within a budget of memory.
#include "encoder/commands/encode/queue.h"

#include "base/allocate.h"

#include <unistd.h>

// The canvases that wait and the images being decoded share this. One that needs more by itself goes alone.
#define MEMORY_BUDGET ((size_t)1536 << 20)

enum {
    // Half a second of a fast card's work. Running further ahead only takes cores from its start-up.
    LOOKAHEAD_TOKENS = 65536,
    LOOKAHEAD_INPUTS = 4096,
    // Decoders yield to the threads that feed the card.
    NICENESS = 5,
};

typedef struct {
    pipeline *shared;
    task *owner;
    size_t turn;
    bool holds_feed;
} decoding;

static void release_feed(decoding *work) {
    if (work->holds_feed) pthread_mutex_unlock(&work->shared->feed);
    work->holds_feed = false;
}

static bool has_room(const pipeline *self, const piece *part) {
    if (!self->unbatched && self->granted_bytes == 0) return true;
    return self->granted_bytes + part->granted_bytes <= MEMORY_BUDGET && self->unbatched_tokens < LOOKAHEAD_TOKENS;
}

// Waits for the input's turn and for memory, and adds a piece to the queue.
static piece *join(decoding *work, int index, size_t bytes, int tokens) {
    pipeline *self = work->shared;
    piece *part = allocate(sizeof *part);
    // Even a failed input is charged, or a long run of them could fill the memory.
    *part = (piece){.owner = work->owner,
                    .index = index,
                    .tokens = tokens,
                    .granted_bytes = bytes + MEMORY_BUDGET / LOOKAHEAD_INPUTS};
    pthread_mutex_lock(&self->lock);
    while (self->turn != work->turn || !has_room(self, part)) pthread_cond_wait(&self->may_join, &self->lock);
    TAILQ_INSERT_TAIL(&self->pieces, part, link);
    if (!self->unbatched) self->unbatched = part;
    self->granted_bytes += part->granted_bytes;
    self->unbatched_tokens += tokens;
    // A video keeps its turn until its last pair is known.
    if (!work->owner->is_video) {
        self->turn++;
        pthread_cond_broadcast(&self->may_join);
    }
    pthread_mutex_unlock(&self->lock);
    release_feed(work);
    return part;
}

// Passes the piece on, and gives back the memory that only decoding needed. The last piece takes its owner along.
static void hand_over(decoding *work, piece *part, size_t freed_bytes, bool last, const char *error) {
    pipeline *self = work->shared;
    part->last = last;
    part->error = copy_text(error);
    pthread_mutex_lock(&self->lock);
    part->state = PIECE_DECODED;
    part->granted_bytes -= freed_bytes;
    self->granted_bytes -= freed_bytes;
    self->turn += last && work->owner->is_video;
    pthread_cond_broadcast(&self->may_join);
    pthread_cond_signal(&self->may_encode);
    pthread_mutex_unlock(&self->lock);
}

static void pass_failure(decoding *work, const char *error) {
    contents_free(&work->owner->item->source.file);
    hand_over(work, join(work, 0, 0, 0), 0, true, error);
}

static bool inspect(image_plan *plan, result *item, const encode_settings *settings, failure *why) {
    const contents *file = &item->source.file;
    if (!input_read(&item->source, false, why)) return false;
    const bool known = image_inspect(plan, file->bytes, file->size, &settings->request.media.image, why);
    if (!contents_are_intact(file, why) || !known) return false;
    describe_image(&item->what, item->source.path, plan, settings);
    return true;
}

static void decode_image(decoding *work) {
    const pipeline_options *options = &work->shared->options;
    const encode_settings *settings = options->settings;
    result *item = work->owner->item;
    contents *file = &item->source.file;
    image_plan plan;
    failure why;
    if (!inspect(&plan, item, settings, &why)) return pass_failure(work, why.text);
    const size_t passing_bytes = plan.peak_bytes + file->size;
    const size_t canvas_bytes = (size_t)3 * plan.canvas_width * plan.canvas_height;
    piece *part = join(work, 0, passing_bytes + canvas_bytes, (int)described_tokens(&item->what));
    bool loaded = image_load(&part->pixels, &plan, file->bytes, file->size, &settings->request.media.image, &why);
    if (loaded)
        describe_image(&item->what, item->source.path, &plan, settings); // a header may not tell the orientation
    if (options->target->resumable) input_checksum(&item->source);
    if (!contents_are_intact(file, &why)) {
        if (loaded) canvas_free(&part->pixels);
        loaded = false;
    }
    contents_free(file);
    hand_over(work, part, passing_bytes, true, loaded ? NULL : why.text);
}

static void decode_video(decoding *work) {
    const encode_settings *settings = work->shared->options.settings;
    result *item = work->owner->item;
    video_plan plan;
    failure why;
    input_stamp(&item->source);
    video *clip = video_open(&plan, item->source.path, &settings->request.media.video, &why);
    if (!clip) return pass_failure(work, why.text);
    work->owner->is_video = true;
    describe_video(&item->what, item->source.path, &plan, settings);
    item->what.times = allocate(plan.pairs * sizeof *item->what.times);
    for (int pair = 0; pair < plan.pairs; pair++) item->what.times[pair] = video_pair_time(clip, pair);

    const size_t canvas_bytes = (size_t)2 * 3 * plan.canvas_width * plan.canvas_height;
    const int tokens = (int)(described_tokens(&item->what) / plan.pairs);
    for (int pair = 0, last = false; !last; pair++) {
        piece *part = join(work, pair, plan.peak_bytes + canvas_bytes, tokens);
        const bool loaded = video_next(clip, &part->pixels, &why);
        last = !loaded || pair + 1 == plan.pairs;
        if (last) video_close(clip);
        hand_over(work, part, plan.peak_bytes, last, loaded ? NULL : why.text);
    }
}

static bool take(decoding *work) {
    pipeline *self = work->shared;
    input item;
    pthread_mutex_lock(&self->feed);
    work->holds_feed = true;
    if (!feed_next(self, &item)) {
        release_feed(work);
        return false;
    }
    work->turn = self->taken++;
    work->owner = allocate(sizeof *work->owner);
    work->owner->item = allocate(sizeof *work->owner->item);
    work->owner->item->source = item;
    // A large member is in memory before it has a grant, so no other is read until it has one.
    if (item.file.size < LARGE_FILE_BYTES) release_feed(work);
    return true;
}

void *run_decoder(void *shared) {
    pipeline *self = shared;
    (void)!nice(NICENESS); // on Linux, of this thread alone
    decoding work = {.shared = self};
    while (take(&work)) {
        const input *source = &work.owner->item->source;
        if (source->error)
            pass_failure(&work, source->error);
        else if (source->kind == INPUT_VIDEO)
            decode_video(&work);
        else
            decode_image(&work);
    }
    pthread_mutex_lock(&self->lock);
    self->decoders--;
    pthread_cond_signal(&self->may_encode);
    pthread_mutex_unlock(&self->lock);
    sem_post(&self->ended);
    return NULL;
}
