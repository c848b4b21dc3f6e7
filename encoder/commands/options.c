// The option parser. It is not getopt_long, whose abbreviations would let a new option break a user's script.
#include "encoder/commands/commands.h"
#include "encoder/version.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HELP_COLUMN = 28 };

static void print_option(const option *entry) {
    int column = printf("  %-2s%s%s %s", entry->letter ? entry->letter : "", entry->letter && entry->name ? ", " : "  ",
                        entry->name ? entry->name : "", entry->value ? entry->value : "");
    if (column >= HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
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
    if (entry->name && strlen(entry->name) == length && !strncmp(word, entry->name, length)) {
        *attached = word[length] ? word + length + 1 : NULL;
        return true;
    }
    if (entry->letter && !strncmp(word, entry->letter, 2) && (entry->value || !word[2])) {
        *attached = word[2] ? word + 2 : NULL;
        return true;
    }
    return false;
}

// Takes the option at **next, and moves *next past it and its value.
static bool take_option(const syntax *command, const char *name, char ***next, failure *why) {
    const char *word = *(*next)++, *text;
    if (matches(&help_option, word, &text)) print_help(command, name);
    if (!strcmp(word, "--version")) {
        puts(VERSION_LINE);
        exit(fflush(stdout) ? EXIT_CANNOT_RUN : 0);
    }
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
        if (only_operands || **next != '-' || !(*next)[1]) {
            argv[count++] = *next++;
        } else if (!strcmp(*next, "--")) {
            only_operands = true;
            next++;
        } else if (!take_option(command, name, &next, &why)) {
            exit(cannot_run(&why));
        }
    }
    if (count >= command->least && (command->most == ANY_NUMBER || count <= command->most)) return count;
    say("too %s arguments; the usage is `glmvis %s [options] %s`, and --help gives examples",
        count < command->least ? "few" : "many", name, command->operands);
    exit(EXIT_CANNOT_RUN);
}
