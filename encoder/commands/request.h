// What to encode and in what form: the options that `encode` takes, and `info` to say what it would give.
#pragma once
#include "encoder/commands/wording.h"
#include "encoder/formats/format.h"
#include "encoder/sources/inputs.h"

typedef struct {
    engine_options engine;
    input_options sources;
    encode_settings settings;
    const format *kind; // NULL if none was named
    bool all_stages;    // then the settings have the last
    const char *output; // NULL for standard output
    bool into_folder;
    bool overwrite, prune, quiet;
} request;

#define DEFAULT_REQUEST ((request){.engine = command_engine_options(), .settings.request = DEFAULT_REQUEST_OPTIONS})

bool parse_format(const option *self, const char *text, failure *why); // const format *
bool parse_input(const option *self, const char *text, failure *why);  // const char *
bool parse_shard(const option *self, const char *text, failure *why);  // shard

// clang-format off
#define STREAMS_OPTION(settings) \
    INTEGER_OPTION("--streams", &(settings)->streams, 1, MAX_STREAMS, "write each row N times, as [tokens, N, 4096]")

#define ENCODE_OPTIONS(r) \
    TEXT_OPTION("-o", "--output", "PATH", &(r)->output, \
                "a file, if it ends in .json .jsonl .npy .safetensors .f32 .raw or .bin;\n" \
                "otherwise a folder (default: standard output)"), \
    CUSTOM_OPTION("-f", "--format", "json|raw|npy|safetensors", parse_format, &(r)->kind, \
                  "default: by the output's extension; npy in a folder; otherwise json"), \
    REQUEST_OPTIONS(&(r)->settings.request), \
    STREAMS_OPTION(&(r)->settings), \
    CUSTOM_OPTION(NULL, "--files-from", "FILE", parse_input, &(r)->sources.files_from, \
                  "take paths from FILE, one a line; with -, from standard input,\nanswering each as it arrives"), \
    FLAG_OPTION("-0", NULL, &(r)->sources.nul_separated, "those paths end with NUL, as from find -print0"), \
    CUSTOM_OPTION(NULL, "--shard", "I/N", parse_shard, &(r)->sources.share, \
                  "take share I of N of the inputs, counting from 0"), \
    FLAG_OPTION(NULL, "--full-names", &(r)->sources.full_names, \
                "start an output's name with the input as it was named:\nout/train/0.jpg.npy, out/00017.tar/0.jpg.npy"), \
    FLAG_OPTION(NULL, "--videos", &(r)->sources.taken.videos, "also take the videos in folders and tar files"), \
    FLAG_OPTION(NULL, "--documents", &(r)->sources.taken.documents, "also take the PDFs in folders and tar files"), \
    CUSTOM_OPTION(NULL, "--frames", "FOLDER", parse_input, &(r)->sources.frames, "encode a folder of frames as one video"), \
    ENGINE_OPTIONS(&(r)->engine), \
    FLAG_OPTION(NULL, "--overwrite", &(r)->overwrite, "redo finished images, or replace results made with other settings"), \
    FLAG_OPTION(NULL, "--prune", &(r)->prune, "also remove the results of inputs that this run does not name"), \
    FLAG_OPTION("-q", "--quiet", &(r)->quiet, "show no progress")
// clang-format on

// After parsing: takes the operands, fills in the defaults, and refuses options that contradict each other.
bool request_complete(request *self, char **operands, int count, failure *why);
bool request_has_inputs(const request *self);
// Finds whether the output is a folder, and sets the format unless one was named. Refuses an output that cannot be had,
// and a format that cannot hold the stored type.
bool request_choose_format(request *self, const format *on_standard_output, failure *why);

// Refuses what cannot be stored in this format, or at all.
bool settings_check(const encode_settings *settings, const format *kind, failure *why);
// Fills in the engine's part of the settings, which takes reading all the weights and waiting for the device.
bool settings_identify(encode_settings *settings, engine *started, failure *why);
