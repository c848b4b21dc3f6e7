// Paths as text. The caller frees each result.
#pragma once
#include <stdbool.h>

// `path` without its root and its `.` and `..` parts, so that it stays inside any folder.
char *contained_name(const char *path);
// `path` from the root, without its empty and `.` parts. Links and `..` stay as they are.
char *absolute_path(const char *path);
// "a/all.npy" and ".rows" give "a/.all.npy.rows".
char *hidden_beside(const char *path, const char *ending);

// Whether a part of the path starts with a dot, as in `.git/a.png` and `._a.jpg`.
bool is_hidden(const char *name);
// What follows `folder` and a slash in `path`, or NULL if it does not lie below.
const char *path_below(const char *folder, const char *path);
