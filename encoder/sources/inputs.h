// A run's inputs, in order. Files and folders are listed first; an archive's members and a piped list come as read.
#pragma once
#include "encoder/sources/archive_check.h"
#include "encoder/sources/file_list.h"
#include "encoder/sources/input_list.h"
#include "encoder/sources/tar.h"

typedef struct {
    char **operands;
    int operand_count;
    const char *frames, *files_from;
    bool nul_separated, videos, full_names;
    shard share;
} input_options;

typedef struct {
    const input_options *options;
    input_list listed;  // this shard's
    size_t found;       // images and videos in any shard, so far
    bool is_single;     // the command line names one image or video and nothing else
    bool is_live;       // the list is a pipe, whose writer may be waiting for each answer
    bool open_ended;    // there may be inputs beyond the listed ones
    bool incomplete;    // something could not be listed, so far, and what it holds is not known
    failure broken;     // set if a live list could not be read to its end
    const char *output; // a file that a live list may not name, or NULL

    size_t passed_over_videos, passed_over_archives;
    uint64_t position, requests;
    bool handing_over;
    input ahead; // the next listed input, if it has been looked at
    archive_check *check_ahead;
    uint64_t checked_position;
    file_list list;
} inputs;

// An input that cannot be read is no failure here: it is listed with its error.
bool inputs_open(inputs *self, const input_options *options, failure *why);
// For after the last input, or a failure to open.
void inputs_close(inputs *self);

// Hands over the next input, which the caller frees. One thread at a time; it may wait for a line. From the first call
// on, nothing else may walk `listed`.
bool inputs_next(inputs *self, input *out);

// This shard's images in an archive that inputs_next gave:
//     archive_members members = {.archive = item};
//     for (input member; inputs_next_member(sources, &members, &member); input_free(&member)) ...
// Each comes with its bytes. A damaged archive is given as one last input with an error. The end frees `members`.
typedef struct {
    input archive;
    tar *reader;
    membership next;
    bool ended;
} archive_members;

bool inputs_next_member(inputs *self, archive_members *members, input *out);

// Fails if nothing was found, and says what was passed over.
bool inputs_any_found(const inputs *self, failure *why);
#define OUTPUT_IS_INPUT "%s is an input, and would be overwritten; write elsewhere"
// Whether the file at `path` is a listed input or the list itself.
bool inputs_include(const inputs *self, const char *path);
