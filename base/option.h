// Tables of options. The command line, the library and the server read their values through the same rows.
#pragma once
#include "base/failure.h"

typedef struct option option;

struct option {
    const char *letter, *name; // "-o" and "--output"; either may be NULL
    const char *value;         // its name in the help, or NULL if the option takes none
    const char *help;          // may have several lines; NULL keeps the option out of the help
    // Stores `text` in `target`. A failure says what was expected; the parser adds the option and the text.
    bool (*parse)(const option *self, const char *text, failure *why);
    void *target;
    double least, most; // for numbers
};

bool parse_flag(const option *self, const char *text, failure *why);    // bool
bool parse_text(const option *self, const char *text, failure *why);    // const char *
bool parse_integer(const option *self, const char *text, failure *why); // int
bool parse_number(const option *self, const char *text, failure *why);  // double
bool parse_choice(const option *self, const char *text, failure *why);  // an enum in the order of `value`, "a|b|c"

// Rows of a table.
#define FLAG_OPTION(letter, name, target, help) CUSTOM_OPTION(letter, name, NULL, parse_flag, target, help)
#define TEXT_OPTION(letter, name, value, target, help) CUSTOM_OPTION(letter, name, value, parse_text, target, help)
#define CHOICE_OPTION(letter, name, choices, target, help)                                                             \
    CUSTOM_OPTION(letter, name, choices, parse_choice, target, help)
#define INTEGER_OPTION(name, target, least, most, help)                                                                \
    { NULL, name, "N", help, parse_integer, target, least, most }
#define NUMBER_OPTION(name, target, least, most, help)                                                                 \
    { NULL, name, "X", help, parse_number, target, least, most }
#define CUSTOM_OPTION(letter, name, value, parse, target, help)                                                        \
    { letter, name, value, help, parse, target, 0, 0 }

// Sets the option whose name is `name` with `_` for `-`, as in "max_tokens". One that takes no value on the command
// line takes "true" or "false" here. The table ends with {0}.
bool option_set(const option *table, const char *name, const char *text, failure *why);
// The same for names and values in turn, which end with NULL. NULL itself sets nothing.
bool options_set(const option *table, const char *const *pairs, failure *why);

// A whole number from `least` to `most` that fills the text.
bool read_integer(int *out, const char *text, int least, int most);

// Start with {.typed = word} and offer each candidate. `best` stays NULL unless one is close.
typedef struct {
    const char *typed, *best;
    int distance;
} suggestion;

void suggestion_offer(suggestion *self, const char *candidate);
