#include "encoder/commands/encode/answers.h"

#include "base/allocate.h"
#include "base/messages.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { MAX_UNANSWERED = 1 << 16, POLL_MS = 200 };

typedef struct {
    size_t awaited; // calls of answers_give
    char *line;
    // For an archive or a document.
    char *archive, *first_error;
    size_t images, failures;
    cJSON *pages; // of a document
} answer;

struct answers {
    store *target;
    pthread_mutex_t lock; // of what follows
    pthread_cond_t has_room;
    uint64_t next; // the request to be answered next
    answer waiting[MAX_UNANSWERED];
};

answers *answers_open(store *target) {
    answers *self = allocate(sizeof *self);
    self->target = target;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->has_room, NULL);
    self->next = 1;
    return self;
}

static answer *answer_for(answers *self, uint64_t request) { return &self->waiting[request % MAX_UNANSWERED]; }

void answers_expect(answers *self, const input *item) {
    if (!self || !item->request) return;
    pthread_mutex_lock(&self->lock);
    while (item->request - self->next >= MAX_UNANSWERED) pthread_cond_wait(&self->has_room, &self->lock);
    const bool is_document = item->kind == INPUT_DOCUMENT;
    *answer_for(self, item->request) =
        (answer){.awaited = 1,
                 .archive = is_document || item->kind == INPUT_ARCHIVE ? copy_text(item->path) : NULL,
                 .pages = is_document ? cJSON_CreateArray() : NULL};
    pthread_mutex_unlock(&self->lock);
}

void answers_expect_member(answers *self, const input *member) {
    if (!self || !member->request) return;
    pthread_mutex_lock(&self->lock);
    answer_for(self, member->request)->awaited++;
    pthread_mutex_unlock(&self->lock);
}

static cJSON *describe(const answers *self, const input *item, const char *error) {
    return error ? json_of_failure(item->path, error) : self->target->describe(self->target, item);
}

static double page_number(const cJSON *page) { return cJSON_GetNumberValue(cJSON_GetObjectItem(page, "page")); }

// Pages settle in any order.
static void add_page(cJSON *pages, cJSON *page, int number) {
    cJSON_AddNumberToObject(page, "page", number);
    int place = 0;
    for (const cJSON *other = pages->child; other && page_number(other) < number; other = other->next) place++;
    cJSON_InsertItemInArray(pages, place, page);
}

static void count_member(const answers *all, answer *self, const input *member, const char *error) {
    if (self->pages) add_page(self->pages, describe(all, member, error), member->page.number);
    self->images += !error;
    self->failures += error != NULL;
    if (error && !self->first_error) self->first_error = format_text("%s: %s", member->path, error);
}

static void conclude_archive(answer *self) {
    cJSON *object = cJSON_CreateObject();
    json_add_name(object, "path", self->archive);
    if (self->first_error) json_add_name(object, "error", self->first_error);
    json_add_count(object, "images", (int64_t)self->images);
    json_add_count(object, "failed", (int64_t)self->failures);
    if (self->pages) cJSON_AddItemToObject(object, "pages", self->pages);
    self->line = json_line(object);
    free(self->archive);
    free(self->first_error);
}

// A pipe that nobody reads must not keep Ctrl-C from ending the run.
static bool print(const answers *self, const char *line, failure *why) {
    const atomic_int *cancelled = self->target->options.cancelled;
    while (poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, *cancelled ? 0 : POLL_MS) <= 0)
        if (*cancelled) return true;
    show_status(""); // both may go to one terminal
    return write_all(STDOUT_FILENO, line, strlen(line), AT_POSITION, "standard output", why);
}

static bool print_ready(answers *self, failure *why) {
    bool printed = true;
    for (answer *next; (next = answer_for(self, self->next))->line; self->next++) {
        printed = printed && print(self, next->line, why);
        free(next->line);
        next->line = NULL;
    }
    pthread_cond_signal(&self->has_room);
    return printed;
}

bool answers_give(answers *self, const input *item, const char *error, size_t unread_images, failure *why) {
    if (!self || !item->request) return true;
    pthread_mutex_lock(&self->lock);
    answer *own = answer_for(self, item->request);
    own->awaited--;
    own->images += unread_images;
    if (!own->archive) own->line = json_line(describe(self, item, error));
    if (own->archive && item->kind != INPUT_ARCHIVE) count_member(self, own, item, error);
    if (own->archive && !own->awaited) conclude_archive(own);
    const bool printed = print_ready(self, why);
    pthread_mutex_unlock(&self->lock);
    return printed;
}
