#include "encoder/media/image/by_ffmpeg.h"

#include "encoder/media/file.h"
#include "encoder/media/program.h"

#include <stdlib.h>

enum { MAX_SECONDS = 60 };

// ffmpeg fills in what a file lacks, so any complaint counts as a failure.
static bool collect(program *ffmpeg, void *pixels, size_t size, const char *format, failure *why) {
    const bool is_whole = fread(pixels, 1, size, ffmpeg->output) == size && fgetc(ffmpeg->output) == EOF;
    const program_outcome outcome = program_wait(ffmpeg, why);
    char said[256] = "";
    if (outcome == PROGRAM_KILLED) return false;
    if (!fgets(said, sizeof said, ffmpeg->messages) && outcome == PROGRAM_ENDED && is_whole) return true;
    return fail(why,
                "the %s file is cut short or damaged, or ffmpeg cannot read its kind (%s); copy it again or "
                "convert it to PNG",
                format, *said ? ffmpeg_cause(said) : "it gives another size");
}

void *ffmpeg_decode_image(const image_source *source, const char *codec, ffmpeg_pixels wanted, const char *format,
                          failure *why) {
    const size_t size = (size_t)source->header.width * source->header.height * wanted.bytes;
    char file_size[24];
    snprintf(file_size, sizeof file_size, "%zu", source->file.size);
    // clang-format off
    const char *arguments[] = {
        "ffmpeg", "-nostdin", "-v", "error", "-protocol_whitelist", "file", "-fflags", "+noparse+nofillin",
        "-f", "image2pipe", "-frame_size", file_size, "-c:v", codec, "-threads", "1", "-i", FFMPEG_INPUT,
        "-sws_flags", "accurate_rnd+full_chroma_int+bitexact", "-pix_fmt", wanted.name,
        "-threads", "1", "-f", "rawvideo", "pipe:1", NULL};
    // clang-format on
    media_file input = file_of_bytes(source->file.data, source->file.size);
    void *pixels = pixels_allocate(size);
    program ffmpeg = {0};
    const bool decoded =
        (pixels || fail_out_of_memory(why)) && file_share(&input, why) &&
        program_start(&ffmpeg, &(invocation){arguments, "ffmpeg", input.descriptor, .seconds = MAX_SECONDS}, why) &&
        collect(&ffmpeg, pixels, size, format, why);
    program_close(&ffmpeg);
    file_close(&input);
    if (decoded) return pixels;
    free(pixels);
    return NULL;
}

bool ffmpeg_paint_image(painter *out, const image_source *source, const char *codec, const char *format, failure *why) {
    uint8_t *pixels = ffmpeg_decode_image(source, codec, FFMPEG_RGBA, format, why);
    if (!pixels) return false;
    const int width = (int)source->header.width, height = (int)source->header.height;
    ignore_unset_alpha(pixels, (size_t)width * height);
    picture_paint(out, &(picture){pixels, (size_t)4 * width, width, height, 4}, source->options);
    free(pixels);
    return true;
}
