// glmvis info: the weights and the device, or what encoding some inputs would give.
#include "base/allocate.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/request.h"
#include "encoder/version.h"

// Shows a fact at once, or keeps it in `object` if that is not NULL.
static void add_fact(cJSON *object, const char *key, const char *value) {
    if (object) return json_add_name(object, key, value);
    printf("%-13s", key);
    print_harmless(stdout, value);
    putchar('\n');
}

static bool add_weights(cJSON *facts, const char *path, failure *why) {
    weights *source = weights_open(path, why);
    if (!source) return false;
    const int depth = weights_model(source)->depth;
    add_fact(facts, "model", weights_path(source));
    add_fact(facts, facts ? "weights" : "fingerprint", weights_fingerprint(source));
    if (facts) {
        cJSON_AddNumberToObject(facts, "blocks", depth);
        cJSON_AddBoolToObject(facts, "stand_in", weights_are_stand_in(source));
    } else {
        printf("%-13s%d%s\n", "blocks", depth, weights_are_stand_in(source) ? ", of stand-in weights" : "");
    }
    weights_close(source);
    return true;
}

static bool add_device(cJSON *facts, const tower_options *options, failure *why) {
    tower *opened = tower_open(options, why);
    if (!opened) return false;
    const backend *device = tower_backend(opened);
    add_fact(facts, "device", device->name);
    add_fact(facts, "backend", device->kind);
    add_fact(facts, "precision", precision_name(device->arithmetic));
    if (why->text[0]) add_fact(facts, "no_gpu", why->text);
    tower_close(opened);
    return true;
}

static int describe_setup(const engine_options *options, bool json) {
    cJSON *facts = json ? cJSON_CreateObject() : NULL;
    failure no_weights, no_device;
    add_fact(facts, "version", GLMVIS_VERSION);
    const bool has_weights = add_weights(facts, options->model, &no_weights);
    const bool has_device = add_device(facts, &options->tower, &no_device);
    add_fact(facts, "formats", image_formats());
    if (facts) json_print(facts);
    fflush(stdout);
    if (!has_weights) say_failure(&no_weights);
    if (!has_device) say_failure(&no_device);
    return has_weights && has_device ? 0 : EXIT_CANNOT_RUN;
}

static void print_input(const description *what, double bytes, const encode_settings *settings, bool json) {
    if (json) {
        cJSON *object = cJSON_CreateObject();
        json_add_description(object, what, settings);
        cJSON_AddNumberToObject(object, "tokens", (double)described_tokens(what));
        cJSON_AddNumberToObject(object, "bytes", bytes);
        return json_print(object);
    }
    char size[32], grid[48];
    snprintf(size, sizeof size, "%dx%d", what->width, what->height);
    snprintf(grid, sizeof grid, "%dx%dx%d", what->grid[0], what->grid[1], what->grid[2]);
    printf("%11s %12s %8zu %9s  ", size, grid, described_tokens(what), readable_bytes(bytes).text);
    print_harmless(stdout, what->path);
    putchar('\n');
}

typedef struct {
    const request *asked;
    bool json;
    size_t count, failed, tokens;
    double bytes;
} forecast;

static void describe_input(forecast *self, input *item) {
    const encode_settings *settings = &self->asked->settings;
    description what;
    failure why;
    if (!input_describe(&what, item, settings, &why)) {
        reword_for_command_line(&why);
        say("%s: %s", input_shown_path(item), why.text);
        self->failed++;
        return;
    }
    const double bytes = output_size(self->asked->kind, &what, settings);
    if (self->count++ == 0 && !self->json) printf("%11s %12s %8s %9s  path\n", "pixels", "grid", "tokens", "output");
    print_input(&what, bytes, settings, self->json);
    self->tokens += described_tokens(&what);
    self->bytes += bytes;
}

static int describe_inputs(inputs *sources, const request *asked, bool json) {
    forecast all = {.asked = asked, .json = json};
    for (input item; inputs_next(sources, &item);) {
        if (inputs_has_members(sources, &item)) {
            members open = {.whole = item};
            for (input member; inputs_next_member(sources, &open, &member); input_free(&member))
                describe_input(&all, &member);
        } else {
            describe_input(&all, &item);
            input_free(&item);
        }
    }
    failure why;
    if (sources->broken.text[0]) return cannot_run(&sources->broken);
    if (!all.failed && !inputs_any_found(sources, &why)) return cannot_run(&why);
    if (!json && all.count)
        printf("%zu input%s, %zu tokens, %s%s (%.0f bytes) as %s\n", all.count, all.count == 1 ? "" : "s", all.tokens,
               asked->kind->is_text ? "about " : "", readable_bytes(all.bytes).text, all.bytes, asked->kind->name);
    return all.failed ? EXIT_INPUT_FAILED : 0;
}

int command_info(int argc, char **argv) {
    request asked = DEFAULT_REQUEST;
    bool json = false;
    const option options[] = {
        FLAG_OPTION(NULL, "--json", &json, "print JSON: one object, or one a line for each input"),
        ENCODE_OPTIONS(&asked),
        {0},
    };
    const syntax command = {
        .examples = "  glmvis info                             the weights, the device and the image formats\n"
                    "  glmvis info photos/                     each image's tokens, and the size of the results\n"
                    "  glmvis info photos/ --max-tokens 256    the same with a smaller budget\n",
        .operands = "[INPUT...]",
        .most = ANY_NUMBER,
        .description = "Describes the set-up. With inputs, says from their headers what `encode` would give with the\n"
                       "same options; that needs no weights, and writes nothing.\n",
        .options = options,
    };
    failure why;
    if (!request_complete(&asked, argv, options_parse(&command, argc, argv), &why) ||
        !request_choose_format(&asked,
                               asked.settings.request.form.type == TYPE_BF16 ? &safetensors_format : &npy_format, &why))
        return cannot_run(&why);
    if (!request_has_inputs(&asked)) return describe_setup(&asked.engine, json);
    if (asked.all_stages) say("these are the sizes of the last stage; all of a 24-block tower's take 28 times as much");
    inputs sources;
    const int status =
        inputs_open(&sources, &asked.sources, &why) ? describe_inputs(&sources, &asked, json) : cannot_run(&why);
    fflush(stdout);
    passed_over_report(&sources.passed_over, asked.quiet);
    inputs_close(&sources);
    return status;
}
