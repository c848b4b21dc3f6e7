// Everything below a folder, in the order of its bytes, and in bounded memory.
//
// Links are followed, but a web of them must not multiply the work. So a link is passed over if it leads to a folder
// that the walk takes under its own name, or if it lies behind another link and its folder has been walked before.
#pragma once
#include <stdbool.h>

typedef enum {
    WALK_FILE,
    WALK_BROKEN_LINK,       // errno has the cause
    WALK_UNREADABLE_FOLDER, // likewise
    WALK_REPEATED_FOLDER,
    WALK_HIDDEN, // a file or a folder, unless `hidden_too` is set
} walk_finding;

// `name` is the end of `path` that lies within the root. A folder's path ends with a slash.
typedef void walk_visitor(void *context, walk_finding found, const char *path, const char *name);

// Pipes, devices and sockets are passed over. Names that start with a dot are only reported, unless `hidden_too` is
// set.
void walk_folder(const char *root, bool hidden_too, walk_visitor *visit, void *context);
