// A listed file's arrays, each with what the file or its manifest records.
#pragma once
#include "encoder/commands/compare/listing.h"
#include "encoder/formats/array.h"
#include "encoder/sources/contents.h"

// Starts with only `listed` and `raw_type` set. Failures name the file.
typedef struct {
    const listed_file *listed;
    value_type raw_type; // unless a manifest gives one
    contents bytes;
    span rest;
} reader;

bool reader_open(reader *self, failure *why);
// Call array_free in either case.
bool reader_next(reader *self, stored_array *out, failure *why);
// Fails if the file changed while it was read. Also takes a reader that was never opened.
bool reader_close(reader *self, failure *why);
