// Text for people. A file's name may hold any bytes, so control codes are shown as \xNN and never reach the terminal.
#pragma once
#include <stdio.h>

// One line on standard error, after "glmvis: ". Any thread may call it.
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Replaces the passing line at the foot of a terminal, which `say` writes above. An empty text removes it.
void show_status(const char *text);

// Writes `text` with its control codes and broken UTF-8 escaped.
void print_harmless(FILE *out, const char *text);

// As "1.3 GB". Use it in place: say("%s", readable_bytes(n).text).
typedef struct {
    char text[32];
} short_text;

short_text readable_bytes(double bytes);
