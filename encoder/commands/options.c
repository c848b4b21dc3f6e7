// The option parser. It is not getopt_long, whose abbreviations would let a new option break a user's script.
#include "encoder/commands/commands.h"
#include "encoder/version.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { HELP_COLUMN = 28, LONGEST_WORD = 32 };

bool read_integer(int *out, const char *text, int least, int most) {
    char *end;
    const long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > most) return false;
    *out = (int)number;
    return true;
}

bool parse_flag(const option *self, const char *text, failure *why) {
    (void)text, (void)why;
    return *(bool *)self->target = true;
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
    const double number = *(double *)self->target = strtod(text, &end);
    return (end != text && !*end && number >= self->least && number <= self->most) ||
           fail(why, "expected a number from %g to %g", self->least, self->most);
}

bool parse_choice(const option *self, const char *text, failure *why) {
    int index = 0;
    for (const char *choice = self->value; *choice; index++) {
        const size_t length = strcspn(choice, "|");
        if (strlen(text) == length && !strncmp(text, choice, length)) return *(int *)self->target = index, true;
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

static void print_option(const option *entry) {
    int column = printf("  %-2s%s%s %s", entry->letter ? entry->letter : "", entry->letter && entry->name ? ", " : "  ",
                        entry->name ? entry->name : "", entry->value ? entry->value : "");
    if (column >= HELP_COLUMN) putchar('\n'), column = 0;
    for (const char *line = entry->help; *line; column = 0) {
        const int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - column, "", length, line);
        line += length + (line[length] == '\n');
    }
}

static const option help_option = FLAG_OPTION("-h", "--help", NULL, "show this help");

static _Noreturn void print_help(const syntax *command, const char *name) {
    printf("Examples:\n%s\nUsage: glmvis %s [options] %s\n\n%s\nOptions:\n", command->examples, name, command->operands,
           command->description);
    for (const option *entry = command->options; entry->parse; entry++)
        if (entry->help) print_option(entry);
    print_option(&help_option);
    exit(fflush(stdout) ? EXIT_CANNOT_RUN : 0);
}

// Whether `word` is this option. Sets *attached to the value in `--name=value` or `-xvalue`.
static bool matches(const option *entry, const char *word, const char **attached) {
    const size_t length = strcspn(word, "=");
    if (entry->name && strlen(entry->name) == length && !strncmp(word, entry->name, length))
        return *attached = word[length] ? word + length + 1 : NULL, true;
    if (entry->letter && !strncmp(word, entry->letter, 2) && (entry->value || !word[2]))
        return *attached = word[2] ? word + 2 : NULL, true;
    return false;
}

// Takes the option at **next, and moves *next past it and its value.
static bool take_option(const syntax *command, const char *name, char ***next, failure *why) {
    const char *word = *(*next)++, *text;
    if (matches(&help_option, word, &text)) print_help(command, name);
    if (!strcmp(word, "--version")) puts(VERSION_LINE), exit(fflush(stdout) ? EXIT_CANNOT_RUN : 0);
    suggestion nearest = {.typed = word};
    suggestion_offer(&nearest, help_option.name);
    const option *entry = command->options;
    for (; entry->parse; entry++)
        if (entry->name) suggestion_offer(&nearest, entry->name);
    // `-max-tokens` is a slip for `--max-tokens`, not -m with the value `ax-tokens`.
    const bool lacks_dash = nearest.best && !strcmp(word, nearest.best + 1);
    for (entry = command->options; entry->parse && (lacks_dash || !matches(entry, word, &text));) entry++;

    if (!entry->parse && nearest.best) return fail(why, "there is no option %s; did you mean %s?", word, nearest.best);
    if (!entry->parse) return fail(why, "there is no option %s; `glmvis %s --help` lists them", word, name);
    const char *label = entry->name ? entry->name : entry->letter;
    if (!entry->value && text) return fail(why, "%s takes no value", label);
    if (entry->value && !text) {
        if (!**next || !strncmp(**next, "--", 2)) return fail(why, "%s needs a value: %s", label, entry->value);
        text = *(*next)++;
    }
    return entry->parse(entry, text, why) || fail(why, "%s '%s': %s", label, text, why->text);
}

int options_parse(const syntax *command, int argc, char **argv) {
    const char *name = argv[0];
    failure why;
    int count = 0;
    bool only_operands = false;
    for (char **next = argv + 1; next < argv + argc;) {
        if (only_operands || **next != '-' || !(*next)[1])
            argv[count++] = *next++;
        else if (!strcmp(*next, "--"))
            only_operands = true, next++;
        else if (!take_option(command, name, &next, &why))
            exit(cannot_run(&why));
    }
    if (count >= command->least && (command->most == ANY_NUMBER || count <= command->most)) return count;
    say("too %s arguments; the usage is `glmvis %s [options] %s`, and --help gives examples",
        count < command->least ? "few" : "many", name, command->operands);
    exit(EXIT_CANNOT_RUN);
}
