// One thing to encode: its names, whether it has changed, and its bytes. This is all that a store knows of the sources.
#pragma once
#include "encoder/formats/record.h"
#include "encoder/sources/contents.h"

typedef enum {
    INPUT_IMAGE,
    INPUT_STREAM,   // an image, a page or a clip on standard input, or in a pipe that the command line names
    INPUT_MEMBER,   // any of those in an archive
    INPUT_VIDEO,    // a clip or a folder of frames
    INPUT_PAGE,     // of a document that is a file
    INPUT_ARCHIVE,  // stands for its members until they are read
    INPUT_DOCUMENT, // stands for its pages, unless it is kept whole
    INPUT_KINDS,
} input_kind;

// An input counts as unchanged while these are.
typedef struct {
    int64_t size, modified_ns;
} stamp;

typedef struct {
    int index, count; // a count of 0 takes everything
} shard;

bool shard_includes(shard share, const char *name);
// "all.npy" becomes "all.2-of-8.npy". The caller frees it.
char *shard_path(shard share, const char *path);

// A member's place among the images that one shard takes from its archive. A store that has them all need not read it.
typedef struct {
    int64_t index, count; // a count of 0 if the archive has to be read in any case
    int64_t archive_bytes;
    shard share;
} membership;

typedef struct {
    input_kind kind;
    char *path;        // as the user would write it
    char *name;        // its place in an output folder; NULL for what is not one image, such as an unreadable folder
    char *error;       // if it is known to have failed
    char *archive;     // the path of the archive that holds a member, or the document that holds a page
    membership within; // that archive
    uint64_t position; // rises in input order
    uint64_t request;  // the line of a live list that asked for it, from 1; otherwise 0
    page_place page;   // if its number is not 0
    page_list pages;   // of a document
    bool is_video;
    bool is_piped;    // it came through a pipe, and so is known by its bytes alone
    bool is_assigned; // to this shard, with all that it may turn out to hold
    bool hides_more;  // it is too broken to show which pages or members it has
    int pipe;         // a piped archive's descriptor, while it is unread

    contents file;
    stamp listed;      // of a page's document, when its pages were found
    stamp seen;        // when it was read
    uint64_t checksum; // of its bytes, or 0 until input_checksum has been called

    // What a store's `admit` finds.
    bool admitted;
    bool keeps_as_stored; // a clip whose result from release 0.1.0 stands for one with that option
    bool replaces;        // its output takes the room of an earlier one
    int occurrence;       // how often the run has named the same source before
} input;

void input_free(input *self);
// Sets its error, unless it has one.
void input_fail(input *self, const char *error);
// The same, and takes away its name, so that no store enters it.
void input_disown(input *self, const char *error);

#define NOT_A_FILE "it is a folder, not an image; `find FOLDER -type f` names the files in it"

// An image by its path, which may be a pipe's or `-`. It has no name.
input input_of_image(const char *path);
// It has no name either.
input input_of_failure(const char *path, const char *error);
// The image that an archive holds under this contained name. An archive's name, if it has one, starts its members'.
input input_of_member(const input *archive, const char *member, membership within);
bool shard_includes_member(shard share, const input *archive, const char *member);
// A member's name within its archive, a page's number, and NULL for any other input.
const char *input_member_name(const input *self);
// Its path, for a message.
const char *input_shown_path(const input *self);
// The absolute path of the file that holds the input. The caller frees it.
char *input_source(const input *self);

// Sets `seen` to the input's stamp as it is now. Fails if there is no such file, or if it is a stream.
bool input_stamp(input *self);

// Sets the options that follow from its kind. Returns whether the decoder takes it by `path`, and not by its bytes.
bool input_prepare(const char **path, const input *self, media_options *options);
// Reads its bytes into `file`, unless they are there, and sets `seen`. With `patient`, a pipe is given all the time to
// find a writer. Failures give the cause; the caller adds the path.
bool input_read(input *self, bool patient, failure *why);
// Call it after decoding. Fails if the bytes changed meanwhile, or a page's document since it was listed.
bool input_is_intact(input *self, failure *why);
// XXH3 of an image's bytes, or of a sample of a clip's or a page's file. It is 0 if there is no such file.
uint64_t input_checksum(input *self);
static inline bool input_is_sampled(const input *self) { return self->kind == INPUT_VIDEO || self->kind == INPUT_PAGE; }

// What encoding it would give, from its header alone.
bool input_describe(description *what, input *self, const encode_settings *settings, failure *why);
// Whether release 0.1.0 may have taken other pixels or times from it, or took what is now refused.
bool input_is_revised(input *self, const encode_settings *settings);
