// Standard input, or a pipe that the command line names.
#pragma once
#include "encoder/sources/input.h"

// Reads a stream and finds out what it is: an image or a clip, a document, or an archive, of which only the start is
// read yet. A named pipe gets a moment to find a writer, or with `patient` all the time. A failure becomes its error.
void pipe_read(input *self, const page_ranges *wanted, bool patient);

// An archive is checked before it is used, so a piped one is copied to an unlinked file in the temporary folder.
// Returns its descriptor, or -1.
int pipe_spool(input *archive, failure *why);
