#include "base/messages.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static const char erase_line[] = "\r\033[K";
static bool status_shown; // under the lock of stderr

static bool reorders_text(wchar_t code) {
    return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

void print_harmless(FILE *out, const char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t code;
        const long length = (long)mbrtowc(&code, text, end - text, &(mbstate_t){0});
        if (length > 0 && iswprint(code) && !reorders_text(code)) {
            fwrite(text, 1, length, out);
            text += length;
        } else {
            fprintf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void say(const char *format, ...) {
    char text[8192], line[4 * sizeof text + 32] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    // Built first and written once, so that the lines of processes that share a log do not mix.
    FILE *buffer = fmemopen(line, sizeof line, "w");
    if (buffer) {
        print_harmless(buffer, text);
        fclose(buffer);
    }
    flockfile(stderr);
    fprintf(stderr, "%sglmvis: %s\n", status_shown ? erase_line : "", line);
    status_shown = false;
    funlockfile(stderr);
}

void show_status(const char *text) {
    flockfile(stderr);
    if (*text || status_shown) fprintf(stderr, "%s%s", erase_line, text);
    status_shown = *text;
    funlockfile(stderr);
}

short_text readable_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    int unit = 0;
    for (; bytes >= 999.5 && unit < 5; unit++) bytes /= 1000;
    short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit && bytes < 99.95, bytes, units[unit]);
    return out;
}
