// Bodies in JSON.
#pragma once
#include "encoder/commands/serve/exchange.h"
#include "encoder/media/image/span.h"

// Parses the body, which must be an object, and passes it to `answer`.
bool answer_json(exchange *asked, bool (*answer)(exchange *asked, cJSON *body));

// NULL if the key is missing or null.
cJSON *json_member(const cJSON *object, const char *key);
// NULL unless it is a string.
char *json_text(const cJSON *object, const char *key);
bool json_integer(exchange *asked, int *out, const cJSON *object, const char *key, int least, int most);

// Reads the files of a list, or of one item in its place, into an stb_ds array that the caller frees in either case.
typedef bool file_reader(span *out, cJSON *item, failure *why);
bool json_files(exchange *asked, span **files, const cJSON *object, const char *key, file_reader *read_file);
