#include "encoder/commands/serve/sglang_pickle.h"

#include "base/allocate.h"
#include "base/containers.h"

// The opcodes of protocol 2, by their names in Python's pickletools.
#define PROTO_2 "\x80\x02"
#define GLOBAL(module, name) "c" module "\n" name "\n"
#define NEWOBJ "\x81"
#define REDUCE "R"
#define BUILD "b"
#define MARK "("
#define EMPTY_TUPLE ")"
#define TUPLE1 "\x85"
#define LIST "l"
#define DICT "d"
#define NONE "N"
#define BININT "J"
#define BINUNICODE "X"
#define STOP "."

enum { MODALITY_IMAGE = 1 };

static void put_integer(FILE *out, int32_t value) {
    fputs(BININT, out);
    fwrite(&value, sizeof value, 1, out);
}

// Python would refuse the whole pickle for a string that is not UTF-8.
static void put_text(FILE *out, const char *text) {
    const uint32_t length = strlen(text);
    const bool is_utf8 = mbstowcs(NULL, text, 0) != (size_t)-1;
    fputs(BINUNICODE, out);
    fwrite(&length, sizeof length, 1, out);
    for (; *text; text++) fputc(is_utf8 || (unsigned char)*text < 0x80 ? *text : '?', out);
}

static void put_integers(FILE *out, const int *values, int count) {
    fputs(MARK, out);
    for (int i = 0; i < count; i++) put_integer(out, values[i]);
    fputs(LIST, out);
}

static void put_nones(FILE *out, const char *const *keys) {
    for (; *keys; keys++) {
        put_text(out, *keys);
        fputs(NONE, out);
    }
}

static void put_results(FILE *out, glmvis_result **results) {
    int shape[] = {0, OUT_WIDTH};
    put_text(out, "grid_dim");
    fputs(MARK, out);
    for (long i = 0; i < arrlen(results); i++) {
        put_integers(out, results[i]->grid_thw, 3);
        shape[0] += (int)results[i]->rows;
    }
    fputs(LIST, out);
    put_text(out, "shape");
    put_integers(out, shape, 2);
    put_text(out, "dtype");
    fputs(GLOBAL("torch", "bfloat16"), out);
    put_nones(out, (const char *[]){"error_msg", "error_code", NULL});
}

static void put_refusal(FILE *out, const exchange *asked) {
    put_text(out, "error_msg");
    put_text(out, asked->why.text);
    put_text(out, "error_code");
    put_integer(out, asked->status);
    put_nones(out, (const char *[]){"grid_dim", "shape", "dtype", NULL});
}

span sglang_pickle(const sglang_part *part, const exchange *asked) {
    char *bytes;
    size_t size;
    FILE *out = allocated(open_memstream(&bytes, &size));
    fputs(PROTO_2 GLOBAL("sglang.srt.disaggregation.encoder.receiver", "EmbeddingData") EMPTY_TUPLE NEWOBJ MARK, out);
    put_text(out, "req_id");
    put_text(out, part->id);
    put_text(out, "num_parts");
    put_integer(out, part->count);
    put_text(out, "part_idx");
    put_integer(out, part->index);
    put_text(out, "modality");
    fputs(GLOBAL("sglang.srt.multimodal.modality", "Modality"), out);
    put_integer(out, MODALITY_IMAGE);
    fputs(TUPLE1 REDUCE, out);
    put_nones(out, (const char *[]){"embedding", "send_time", "_mr_ptr", NULL});
    if (asked->status == HTTP_OK)
        put_results(out, asked->results);
    else
        put_refusal(out, asked);
    fputs(DICT BUILD STOP, out);
    fclose(out);
    return (span){(uint8_t *)bytes, size};
}
