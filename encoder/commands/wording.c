#include "encoder/commands/wording.h"

#include "base/messages.h"

#include <string.h>

static bool skip(const char **text, const char *words) {
    if (strncmp(*text, words, strlen(words)) != 0) return false;
    *text += strlen(words);
    return true;
}

static char *copy_as_flag(char *out, const char **name) {
    out = stpcpy(out, "--");
    for (; (**name >= 'a' && **name <= 'z') || **name == '_'; ++*name) *out++ = **name == '_' ? '-' : **name;
    return out;
}

void reword_for_command_line(failure *why) {
    const failure original = *why;
    // Flags are shorter than the words that they replace.
    char *out = why->text;
    for (const char *in = original.text; *in;) {
        if (skip(&in, "the option ")) {
            out = copy_as_flag(out, &in);
        } else if (skip(&in, "the options ")) {
            out = copy_as_flag(out, &in);
            if (skip(&in, " and ")) out = copy_as_flag(stpcpy(out, " and "), &in);
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

void say_failure(const failure *why) {
    failure worded = *why;
    reword_for_command_line(&worded);
    say("%s", worded.text);
}

static void say_notice(const char *text) { say("%s", text); }

engine_options command_engine_options(void) {
    engine_options options = DEFAULT_ENGINE_OPTIONS;
    options.on_notice = say_notice;
    return options;
}
