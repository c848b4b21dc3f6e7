// What is recorded beside the values: how they were made, and from what.
#pragma once
#include "encoder/core/engine.h"
#include "encoder/core/request_options.h"
#include "encoder/glmvis.h"
#include "encoder/media/media.h"

#include <cjson/cJSON.h>

// The most copies of a row that --streams writes.
enum { MAX_STREAMS = 64 };

typedef struct {
    request_options request;
    int streams; // 0 for no such axis
    // Known once the engine has started. The patches stage has none of these.
    const char *fingerprint, *backend;
    precision arithmetic;
    bool stand_in;
    float block_epsilon;
} encode_settings;

// One stored array: an image, a video, a whole document, or a matrix of many, which has no `path`.
typedef struct {
    const char *path;
    bool is_video;
    int width, height;
    int grid[3]; // pairs of frames, and patches down and across
    size_t rows;
    int columns;
    size_t images;              // 1, except in a matrix or a document
    precision arithmetic;       // that these values were computed in, which need not be the settings'
    bool uses_levels, uses_dpi; // whether those options bear on it
    // These are its own, or NULL.
    double *times;      // of each pair of a video, in seconds
    glmvis_page *pages; // of a whole document
    char *damage;       // as in glmvis_result
} description;

void description_free(description *what);

void describe_image(description *what, const char *path, const image_plan *plan, const encode_settings *settings);
// For an open image or video.
void describe_media(description *what, const char *path, const media *source, const encode_settings *settings);
size_t described_tokens(const description *what);
// Of one row, with its copies.
size_t stored_row_bytes(const encode_settings *settings, int columns);
// Returns the number of dimensions.
int stored_shape(size_t shape[3], const description *what, const encode_settings *settings);

void json_add_settings(cJSON *object, const encode_settings *settings);
// The settings that only videos have, and their own token budget.
void json_add_sampling(cJSON *object, const video_options *options);
// The settings that bear on some inputs only.
void json_add_levels(cJSON *object, const levels_choice *levels);
void json_add_own_settings(cJSON *object, const description *what, const encode_settings *settings);
// The source, its sizes and the stored shape.
void json_add_description(cJSON *object, const description *what, const encode_settings *settings);
// The description and the settings, as an output holds them.
cJSON *json_of_record(const description *what, const encode_settings *settings);
cJSON *json_of_failure(const char *path, const char *error);

// A whole number that is only to be printed, which cJSON does many times slower. With a NULL key, adds to an array.
void json_add_count(cJSON *parent, const char *key, int64_t count);

// JSON cannot hold a name that is not UTF-8. `key` then gets U+FFFD for each stray byte, and KEY_hex the exact bytes.
void json_add_name(cJSON *object, const char *key, const char *name);
// A copy of the exact name, or NULL.
char *json_get_name(const cJSON *object, const char *key);

// Deletes the object, and gives its text with a line end. The caller frees it.
char *json_line(cJSON *object);
// Deletes the object, and prints that line to standard output.
void json_print(cJSON *object);
