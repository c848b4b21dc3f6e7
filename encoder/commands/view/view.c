// glmvis view: a picture of an image's embedding.
#include "base/allocate.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/view/components.h"
#include "encoder/commands/view/map.h"
#include "encoder/media/media_options.h"

static bool draw(const char *path, const embedding *tokens, const canvas *pixels, failure *why) {
    float *scores = allocate(sizeof(float[COMPONENTS]) * tokens->rows);
    uint8_t *colours = allocate(sizeof(uint8_t[3]) * tokens->rows);
    principal_components(scores, tokens->values, tokens->rows);
    colour_components(colours, scores, tokens->rows);
    const bool written =
        map_write(path, (colour_grid){colours, pixels->width / CELL, pixels->height / CELL, CELL}, pixels, why);
    free(scores), free(colours);
    return written;
}

static bool encode_and_draw(const char *path, engine *running, const canvas *pixels, failure *why) {
    tower *loaded = engine_tower(running, why);
    tower_job *job = loaded ? tower_job_open(loaded, why) : NULL;
    const stage stop = {STAGE_OUTPUT, 0};
    embedding tokens = embedding_of(pixels, stop, (output_form){0});
    tokens.values = allocate(embedding_bytes(&tokens));
    const bool drawn = job && tower_encode(job, &(tower_batch){pixels, &tokens, 1, .stop = stop}, why) &&
                       weights_are_intact(engine_weights(running), why) &&
                       (tokens.finite || fail(why, "the embedding is not finite; check the weights")) &&
                       draw(path, &tokens, pixels, why);
    free(tokens.values);
    tower_job_close(job);
    return drawn;
}

int command_view(int argc, char **argv) {
    engine_options wanted = command_engine_options();
    media_options media = {0};
    const char *path = NULL;
    const option options[] = {
        TEXT_OPTION("-o", "--output", "MAP.png", &path, "the picture to write (required)"),
        ENGINE_OPTIONS(&wanted),
        IMAGE_OPTIONS(&media),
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
    if (!path) return say("view needs a file to write: add -o map.png"), EXIT_CANNOT_RUN;
    if (!media_options_complete(&media, &why) || !map_check_path(path, argv[0], &why)) return cannot_run(&why);
    engine *running = engine_start(&wanted, &why);
    if (!running) return cannot_run(&why);

    canvas pixels;
    int status = EXIT_INPUT_FAILED;
    if (map_load_image(&pixels, argv[0], &media.image, &why)) {
        status = encode_and_draw(path, running, &pixels, &why) ? 0 : EXIT_CANNOT_RUN;
        canvas_free(&pixels);
    }
    if (status) say("%s", why.text);
    engine_close(running);
    return status;
}
