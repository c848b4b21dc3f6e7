#include "base/option.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_WORD = 32 };

bool read_integer(int *out, const char *text, int least, int most) {
    char *end;
    const long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > most) return false;
    *out = (int)number;
    return true;
}

bool parse_flag(const option *self, const char *text, failure *why) {
    const bool is_set = !text || !strcmp(text, "true") || !strcmp(text, "1");
    *(bool *)self->target = is_set;
    return is_set || !strcmp(text, "false") || !strcmp(text, "0") || fail(why, "expected true or false");
}

bool parse_text(const option *self, const char *text, failure *why) {
    *(const char **)self->target = text;
    return *text || fail(why, "it cannot be empty");
}

bool parse_integer(const option *self, const char *text, failure *why) {
    return read_integer(self->target, text, (int)self->least, (int)self->most) ||
           fail(why, "expected a whole number from %.0f to %.0f", self->least, self->most);
}

bool parse_number(const option *self, const char *text, failure *why) {
    char *end;
    // A host program may have chosen a locale with a decimal comma.
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    const double number = strtod_l(text, &end, plain);
    freelocale(plain);
    *(double *)self->target = number;
    return (end != text && !*end && number >= self->least && number <= self->most) ||
           fail(why, "expected a number from %g to %g", self->least, self->most);
}

bool parse_choice(const option *self, const char *text, failure *why) {
    int index = 0;
    for (const char *choice = self->value; *choice; index++) {
        const size_t length = strcspn(choice, "|");
        if (strlen(text) == length && !strncmp(text, choice, length)) {
            *(int *)self->target = index;
            return true;
        }
        choice += length + (choice[length] == '|');
    }
    return fail(why, "expected %s", self->value);
}

// The fewest insertions, deletions, replacements and swaps of neighbours.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0) continue;
            const bool differ = tolower((unsigned char)a[i - 1]) != b[j - 1];
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a_length][b_length];
}

void suggestion_offer(suggestion *self, const char *candidate) {
    const char *typed = self->typed + strspn(self->typed, "-"), *word = candidate + strspn(candidate, "-");
    const int typed_length = (int)MIN(strcspn(typed, "="), LONGEST_WORD);
    const int word_length = (int)strnlen(word, LONGEST_WORD);
    const bool abbreviates = typed_length >= 3 && !strncmp(typed, word, typed_length);
    const int distance = abbreviates ? 1 : edit_distance(typed, typed_length, word, word_length);
    if (distance > (word_length + 1) / 3 || (self->best && distance >= self->distance)) return;
    self->best = candidate;
    self->distance = distance;
}

// "--max-tokens" as "max_tokens".
static void spell_as_name(char name[LONGEST_WORD], const char *flag) {
    snprintf(name, LONGEST_WORD, "%s", flag + 2);
    for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
}

bool option_set(const option *table, const char *name, const char *text, failure *why) {
    suggestion nearest = {.typed = name};
    char spelt[LONGEST_WORD];
    for (const option *row = table; row->parse; row++) {
        if (!row->name) continue;
        spell_as_name(spelt, row->name);
        if (!strcmp(spelt, name))
            return row->parse(row, text, why) || fail_as(why, FAILURE_REQUEST, "%s '%s': %s", name, text, why->text);
        suggestion_offer(&nearest, row->name);
    }
    if (!nearest.best) return fail_as(why, FAILURE_REQUEST, "there is no option %s", name);
    spell_as_name(spelt, nearest.best);
    return fail_as(why, FAILURE_REQUEST, "there is no option %s; did you mean %s?", name, spelt);
}

bool options_set(const option *table, const char *const *pairs, failure *why) {
    for (; pairs && pairs[0]; pairs += 2) {
        if (!pairs[1]) return fail_as(why, FAILURE_REQUEST, "the option %s needs a value", pairs[0]);
        if (!option_set(table, pairs[0], pairs[1], why)) return false;
    }
    return true;
}
