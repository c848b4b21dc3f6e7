// One thing to encode: its names, whether it has changed, and its bytes.
#pragma once
#include "encoder/formats/record.h"

typedef enum {
    INPUT_IMAGE,
    INPUT_STANDARD, // an image on standard input
    INPUT_MEMBER,   // an image in an archive
    INPUT_VIDEO,    // a clip or a folder of frames
    INPUT_ARCHIVE,  // stands for its members until they are read
    INPUT_KINDS,
} input_kind;

// An input counts as unchanged while these are.
typedef struct {
    int64_t size, modified_ns;
} stamp;

typedef struct {
    char *path;        // as the user would write it
    char *name;        // its place in an output folder; NULL for what is not one image, such as an unreadable folder
    char *error;       // if it is known to have failed
    char *archive;     // the path of the archive that holds a member
    uint64_t position; // rises in input order
    stamp seen;        // when it was read
    input_kind kind;
    bool listed;   // known before the run began
    bool replaces; // its output takes the room of an earlier one
} input;

void input_free(input *self);

#define NOT_A_FILE "it is a folder, not an image; `find FOLDER -type f` names the files in it"

// `path` without its root and its `.` and `..` parts, so that it stays inside any folder. The caller frees it.
char *contained_name(const char *path);
// Whether a part of the path starts with a dot, as in `.git/a.png` and `._a.jpg`.
bool is_hidden(const char *name);
// The absolute path of the file that holds the input. The caller frees it.
char *input_source(const input *self);

typedef struct {
    int index, count; // a count of 0 takes everything
} shard;

bool shard_includes(shard share, const char *name);
// "all.npy" becomes "all.2-of-8.npy". The caller frees it.
char *shard_path(shard share, const char *path);

// The input's stamp as it is now. Fails if there is no such file, or if it is a stream.
bool input_stamp(stamp *now, const input *self);

// An image file in memory.
typedef struct {
    const uint8_t *bytes;
    size_t size;
    bool mapped;
} contents;

// A larger file is mapped, so that one refused by its header is never read. A smaller one is cheaper to read.
enum { LARGE_FILE_BYTES = 16 << 20 };

// Reads an image file or standard input, and sets `seen`. Failures give the cause; the caller adds the path.
bool input_read(contents *file, input *self, failure *why);
bool fail_as_too_large(failure *why);
void contents_free(contents *file);

// What encoding it would give, from its header alone. `file` holds a member's bytes, and is otherwise empty.
bool input_describe(description *what, input *self, const contents *file, const settings *how, failure *why);
