// The command line's parser. One table for each command drives its parsing, its --help and the suggestions for a slip.
#pragma once
#include "base/option.h"

typedef struct {
    const char *examples;    // whole lines, indented by two spaces
    const char *operands;    // as in the usage line: "GOLDEN CANDIDATE"
    int least, most;         // how many operands; a `most` of ANY_NUMBER sets no limit
    const char *description; // whole lines
    const option *options;   // ends with {0}
} syntax;

enum { ANY_NUMBER = -1 };

// Parses a command's arguments, moves its operands to argv[0] onwards, and returns their count.
// It ends the process after --help, and with a message and status 2 after a mistake.
int options_parse(const syntax *command, int argc, char **argv);
