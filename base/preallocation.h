// Speeds up several threads' writes to one file. ext4 takes them one at a time, and within each would grow the file,
// find its blocks and fill the page cache. These two do that beforehand.
#pragma once
#include <stdbool.h>
#include <stddef.h>

// Grows the file to `end`, with zeros. Returns false on a disk that is nearly full, and on other file systems, where
// `prefault` might fetch the zeros over a network.
bool preallocate(int descriptor, long start, long end);

// Brings a preallocated range into the page cache, if the kernel can. Many threads can do so at once.
void prefault(int descriptor, long offset, size_t size);
