// glmvis view: a picture of an image's embedding.
#include "base/allocate.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/view/components.h"
#include "encoder/commands/view/map.h"
#include "encoder/core/scheduler.h"

#include <omp.h>

static bool draw(const char *path, const glmvis_result *tokens, const canvas *pixels, failure *why) {
    float *scores = allocate(sizeof(float[COMPONENTS]) * tokens->rows);
    uint8_t *colours = allocate(sizeof(uint8_t[3]) * tokens->rows);
    principal_components(scores, tokens->values, (int)tokens->rows);
    colour_components(colours, scores, (int)tokens->rows);
    const bool written =
        map_write(path, (colour_grid){colours, pixels->width / CELL, pixels->height / CELL, CELL}, pixels, why);
    free(scores);
    free(colours);
    return written;
}

static bool encode_and_draw(const char *path, glmvis_encoder *encoder, const canvas *pixels, failure *why) {
    // The canvas has its size already.
    request_options as_it_is = DEFAULT_REQUEST_OPTIONS;
    as_it_is.media.image = (image_options){.min_tokens = 1, .max_tokens = MAX_BATCH_TOKENS};
    const glmvis_input input = glmvis_rgb(pixels->frames[0], pixels->width, pixels->height);
    glmvis_error error;
    glmvis_result *tokens = glmvis_encode(encoder, &input, &as_it_is, &error);
    if (!tokens) *why = failure_of_error(&error);
    const bool drawn = tokens && draw(path, tokens, pixels, why);
    glmvis_result_free(tokens);
    return drawn;
}

static int view(const char *path, const char *image, glmvis_encoder *encoder, const request_options *wanted) {
    failure why;
    if (!scheduler_accepts(encoder, wanted, &why)) return cannot_run(&why);
    canvas pixels;
    if (!map_load_image(&pixels, image, &wanted->media, &why)) {
        say_failure(&why);
        return EXIT_INPUT_FAILED;
    }
    const bool drawn = encode_and_draw(path, encoder, &pixels, &why);
    canvas_free(&pixels);
    return drawn ? 0 : cannot_run(&why);
}

int command_view(int argc, char **argv) {
    engine_options chosen = command_engine_options();
    request_options wanted = DEFAULT_REQUEST_OPTIONS;
    const char *path = NULL;
    const option options[] = {
        TEXT_OPTION("-o", "--output", "MAP.png", &path, "the picture to write (required)"),
        ENGINE_OPTIONS(&chosen),
        IMAGE_OPTIONS(&wanted.media),
        {0},
    };
    const syntax command = {
        "  glmvis view photo.jpg -o map.png\n"
        "  glmvis view photo.jpg -o map.png --min-tokens 2000    a finer map\n",
        "IMAGE",
        1,
        1,
        "Draws an image beside its tokens. Red, green and blue are their first three principal\n"
        "components, so tokens that the tower finds alike get like colours.\n",
        options,
    };
    options_parse(&command, argc, argv);
    failure why;
    if (!path) {
        say("view needs a file to write: add -o map.png");
        return EXIT_CANNOT_RUN;
    }
    if (!request_options_complete(&wanted, &why) || !map_check_path(path, argv[0], &why)) return cannot_run(&why);
    engine *started = engine_start(&chosen, &why);
    glmvis_encoder *encoder = started ? scheduler_start(started, omp_get_max_threads(), &why) : NULL;
    if (!encoder) return cannot_run(&why);
    const int status = view(path, argv[0], encoder, &wanted);
    glmvis_close(encoder);
    return status;
}
