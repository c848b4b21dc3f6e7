// A run's inputs, in order. Files, folders and their documents' pages are listed first; an archive's members and a
// piped list come as read.
#pragma once
#include "encoder/sources/archive_check.h"
#include "encoder/sources/file_list.h"
#include "encoder/sources/input_list.h"
#include "encoder/sources/tar.h"

typedef struct {
    char **operands;
    int operand_count;
    const char *frames, *files_from;
    bool nul_separated, full_names;
    taken_kinds taken; // from folders and archives
    const page_ranges *pages;
    shard share;
} input_options;

// Finding a PDF's pages takes a process, so files are looked into this many at a time, on all cores.
enum { EXAMINED_TOGETHER = 128 };

// How a file came to be an input.
typedef enum {
    ORIGIN_SETTLED, // there is no more to find out
    ORIGIN_FOUND,   // in a folder
    ORIGIN_NAMED,
} origin;

typedef struct {
    const input_options *options;
    input_list listed; // this shard's
    size_t found;      // images, pages and videos in any shard, so far
    bool is_single;    // the command line names one image, page or video and nothing else
    bool is_live;      // the list is a pipe, whose writer may be waiting for each answer
    bool open_ended;   // there may be inputs beyond the listed ones
    bool incomplete;   // something could not be listed, so far, and what it holds is not known
    failure broken;    // set if a live list could not be read to its end
    passed_over passed_over;
    const char *output;         // a file that a live list may not name, or NULL
    bool keeps_documents_whole; // that a live list names, so that each is one input

    struct {
        input item;
        origin origin;
    } unlisted[EXAMINED_TOGETHER];
    int unlisted_count;
    bool has_several; // a folder, an archive or a document has been named
    input piped;      // that was read while listing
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

// Whether an input that inputs_next gave stands for others: an archive, or a document that is not kept whole.
bool inputs_has_members(const inputs *self, const input *item);

// This shard's share of them:
//     members open = {.whole = item};
//     for (input member; inputs_next_member(sources, &open, &member); input_free(&member)) ...
// An archive's come with their bytes. A damaged archive is given as one last input with an error. The end frees `open`.
typedef struct {
    input whole;
    uint64_t given;
    size_t next_page;
    // For an archive.
    tar *reader;
    membership next;
    input document; // among its members
    bool ended;
} members;

bool inputs_next_member(inputs *self, members *open, input *out);

// Fails if nothing was found.
bool inputs_any_found(const inputs *self, failure *why);
#define OUTPUT_IS_INPUT "%s is an input, and would be overwritten; write elsewhere"
// Whether the file at `path` is a listed input or the list itself.
bool inputs_include(const inputs *self, const char *path);
