// An ordered map for what a run keeps about each input, so that memory does not grow with their number. It stays in
// memory up to a fixed size, and beyond that spills to an unlinked file in the temporary folder.
//
// If that file cannot be written nothing can go on, so the process ends with status 2, as for lack of memory. Every
// store survives being killed, so nothing is lost.
#pragma once
#include <stdbool.h>
#include <stddef.h>

// Maps a text key to a record of a fixed size and a text. One thread at a time.
typedef struct sorted_map sorted_map;

// Holds the entries of a few hundred thousand inputs. A run has a handful of maps at once.
enum { MAP_MEMORY_BYTES = 32 << 20 };

sorted_map *map_open(size_t record_bytes, size_t memory_bytes);
// Also takes NULL.
void map_close(sorted_map *self);

// Adds the entry or replaces it. A NULL text is an empty one.
void map_put(sorted_map *self, const char *key, const void *record, const char *text);

// Fills in the key's record and returns its text, or returns NULL. What a map returns lasts until its next call.
const char *map_get(sorted_map *self, const char *key, void *record);

// Starts a walk over the keys above `key`, in the order of strcmp. A map has one walk at a time.
void map_seek(sorted_map *self, const char *key);
// As map_get, for the walk's next entry.
const char *map_next(sorted_map *self, void *record);
// The key of the entry that map_next gave last.
const char *map_key(sorted_map *self);

// A key that sorts as the number does. Use it in place: map_put(self, key_of(n).text, ...).
typedef struct {
    char text[17];
} number_key;

number_key key_of(unsigned long long number);
