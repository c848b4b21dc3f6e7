#include "encoder/commands/serve/base64.h"

#include "base/allocate.h"

#include <pthread.h>
#include <strings.h>

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
#define SPACES " \t\r\n"

char *base64_encode(const void *bytes, size_t size) {
    char *text = allocate((size + 2) / 3 * 4 + 1), *out = text;
    for (size_t at = 0; at < size; at += 3) {
        const span group = span_part((span){bytes, size}, at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < group.size; i++) bits |= (uint32_t)group.data[i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++) *out++ = i <= group.size ? ALPHABET[bits >> (18 - 6 * i) & 63] : '=';
    }
    return text;
}

static int8_t digit_values[256]; // negative for what is no digit

static void fill_digit_values(void) {
    memset(digit_values, -1, sizeof digit_values);
    for (int value = 0; value < 64; value++) digit_values[(uint8_t)ALPHABET[value]] = (int8_t)value;
    digit_values['-'] = digit_values['+'];
    digit_values['_'] = digit_values['/'];
}

bool base64_decode(span *out, char *text, failure *why) {
    static pthread_once_t filled = PTHREAD_ONCE_INIT;
    pthread_once(&filled, fill_digit_values);
    uint8_t *end = (uint8_t *)text;
    const char *in = text;
    uint32_t bits = 0;
    int spare_bits = 0;
    for (; *in && *in != '='; in++) {
        const int8_t value = digit_values[(uint8_t)*in];
        if (value < 0 && strchr(SPACES, *in)) continue;
        if (value < 0) break;
        bits = bits << 6 | (uint32_t)value;
        spare_bits += 6;
        if (spare_bits < 8) continue;
        spare_bits -= 8;
        *end++ = (uint8_t)(bits >> spare_bits);
    }
    in += strspn(in, "=" SPACES);
    if (*in) return fail(why, "its base64 has a stray character at offset %td", in - text);
    *out = (span){(uint8_t *)text, end - (uint8_t *)text};
    return spare_bits != 6 || fail(why, "its base64 is cut short");
}

bool is_data_url(const char *text) { return !strncasecmp(text, "data:", strlen("data:")); }

bool data_url_decode(span *out, char *url, failure *why) {
    static const char mark[] = ";base64";
    char *comma = strchr(url, ',');
    if (!comma || (size_t)(comma - url) < strlen(mark) || strncasecmp(comma - strlen(mark), mark, strlen(mark)) != 0)
        return fail(why, "a data URL must start like data:image/jpeg;base64,");
    return base64_decode(out, comma + 1, why);
}
