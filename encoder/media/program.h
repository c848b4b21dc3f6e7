// Runs another program, such as ffmpeg or pdftoppm, on one file, and reads what it writes. There is no shell, and the
// program never learns the file's name. Nothing here depends on the host process's signal settings or descriptors.
#pragma once
#include "base/failure.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

// The name by which the program opens the file.
#define PROGRAM_INPUT "/dev/stdin"

typedef struct {
    const char *const *arguments; // from the program's name to a NULL
    const char *package;          // that has the program
    int input;                    // a regular file, which stays the caller's
    int seconds;                  // after which it is ended; 0 for no limit
    bool limits_each_read;        // and not its whole run, whose pace is then the reader's
} invocation;

// All zeros is a program that has not started.
typedef struct {
    FILE *output;
    FILE *messages; // its standard error, to be read after program_wait
    const char *name;
    pid_t process;
    int pipe, seconds;
    double deadline;
    bool limits_each_read, timed_out;
} program;

// `self` must not move until program_close.
bool program_start(program *self, const invocation *call, failure *why);

typedef enum {
    PROGRAM_ENDED, // well, or with a status that the host process took away: judge it by its output
    PROGRAM_FAILED,
    PROGRAM_KILLED, // by a signal or the limit on time; `why` says which
} program_outcome;

// Discards the rest of its output, and waits for its end.
program_outcome program_wait(program *self, failure *why);
// Ends it at once, if it still runs.
void program_close(program *self);

// If a line of a program's output starts with `key`, reads up to `count` numbers from what follows, as in "16:9" or
// "612 x 792". "N/A" leaves them alone. Returns whether it read them all.
bool read_numbers(double *out, int count, const char *line, const char *key);

#define FFMPEG_INPUT "file:/dev/stdin"
// Trims a line of ffmpeg's messages, in place, to what it says: without its end, or the tags in brackets before it.
const char *ffmpeg_cause(char *line);
