#include "weights/settings.h"

#include "weights/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODEL_TYPE "glm5_next"
#define UNIMPLEMENTED_REMEDY "`glmvis pull` fetches the tower of " OFFICIAL_REPOSITORY ", with its own settings"

typedef enum { IN_CONFIG, IN_PROCESSOR, IN_DS4, IN_MMPROJ, SOURCES } source;

typedef struct {
    const char *keys[SOURCES];
    enum { NUMBER, BUDGET, EPSILON, TRUTH, TEXT, COLOUR, ABSENT, HARMLESS } kind;
    float colour[3];
    double number;
    const char *text;
} setting;

enum { TOKEN_PIXELS = CELL * CELL, BICUBIC = 3 };

// clang-format off
static const setting settings[] = {
    {{"hidden_size", NULL, "embedding_length", "vision.embedding_length"},             NUMBER, .number = WIDTH},
    {{"num_heads", NULL, "attention.head_count", "vision.attention.head_count"},       NUMBER, .number = HEADS},
    {{"intermediate_size", NULL, "feed_forward_length", "vision.feed_forward_length"}, NUMBER, .number = HIDDEN},
    {{"out_hidden_size", NULL, "projection_length", "vision.projection_dim"},          NUMBER, .number = OUT_WIDTH},
    {{"projection_intermediate_size", NULL, "projection.feed_forward_length"},         NUMBER, .number = MERGER_HIDDEN},
    {{"patch_size", "patch_size", "patch_size", "vision.patch_size"},                  NUMBER, .number = PATCH},
    {{"temporal_patch_size", "temporal_patch_size", "temporal_patch_size"},            NUMBER, .number = 2},
    {{"spatial_merge_size", "merge_size", "spatial_merge_size", "vision.spatial_merge_size"}, NUMBER, .number = 2},
    {{"in_channels", NULL, "channel_count"},                                           NUMBER, .number = 3},
    {{"rms_norm_eps", NULL, "attention.layer_norm_rms_epsilon", "vision.attention.layer_norm_epsilon"},
                                                                                       EPSILON, .number = NORM_EPSILON},
    {{"swiglu_limit", NULL, "swiglu_limit", "vision.swiglu_limit"},                    NUMBER, .number = SWIGLU_LIMIT},
    {{[IN_MMPROJ] = "vision.swiglu_clamp"},                                            NUMBER, .number = SWIGLU_LIMIT},
    {{"hidden_act"},                                                                   TEXT, .text = "silu"},
    {{"attention_bias"},                                                               TRUTH, .number = true},
    {{[IN_MMPROJ] = "use_silu"},                                                       TRUTH, .number = true},
    {{[IN_MMPROJ] = "use_gelu"},                                                       TRUTH, .number = false},
    {{[IN_MMPROJ] = "has_vision_encoder"},                                             TRUTH, .number = true},
    {{NULL, "image_mean", "image.mean", "vision.image_mean"},                          COLOUR, .colour = PIXEL_MEAN},
    {{NULL, "image_std", "image.std", "vision.image_std"},                             COLOUR, .colour = PIXEL_STD},
    {{NULL, "min_image_tokens", "image.min_tokens"},                                   BUDGET, .number = DEFAULT_MIN_TOKENS},
    {{NULL, "max_image_tokens", "image.max_tokens"},                                   BUDGET, .number = DEFAULT_MAX_TOKENS},
    {{[IN_MMPROJ] = "vision.image_min_pixels"},                  BUDGET, .number = DEFAULT_MIN_TOKENS * TOKEN_PIXELS},
    {{[IN_MMPROJ] = "vision.image_max_pixels"},                  BUDGET, .number = DEFAULT_MAX_TOKENS * TOKEN_PIXELS},
    {{NULL, "patch_expand_factor"},                                                    NUMBER, .number = 1},
    {{NULL, "resample"},                                                               NUMBER, .number = BICUBIC},
    {{NULL, "rescale_factor"},                                                         NUMBER, .number = 1. / 255},
    {{NULL, "do_resize"},                                                              TRUTH, .number = true},
    {{NULL, "do_rescale"},                                                             TRUTH, .number = true},
    {{NULL, "do_normalize"},                                                           TRUTH, .number = true},
    {{NULL, NULL, "image_token_id", "vision.image_size"},                              .kind = HARMLESS},
    {{NULL, NULL, "image_start_token_id", "has_audio_encoder"},                        .kind = HARMLESS},
    {{NULL, NULL, "image_end_token_id"},                                               .kind = HARMLESS},
    // These are checked on their own.
    {{[IN_MMPROJ] = "projector_type"},                                                 .kind = HARMLESS},
    {{NULL, NULL, "block_count", "vision.block_count"},                                .kind = HARMLESS},
};
// clang-format on

enum { SETTINGS = sizeof settings / sizeof *settings };

static cJSON *to_json(const setting *rule) {
    switch (rule->kind) {
    case NUMBER:
    case EPSILON: {
        char shortest[32]; // 1e-05, not the float's 9.99999974737875e-06; and 10.0, as transformers wants a float
        snprintf(shortest, sizeof shortest, rule->number == SWIGLU_LIMIT ? "%.1f" : "%.7g", rule->number);
        return cJSON_CreateRaw(shortest);
    }
    case TRUTH: return cJSON_CreateBool(rule->number != 0);
    case TEXT: return cJSON_CreateString(rule->text);
    case COLOUR: return cJSON_CreateFloatArray(rule->colour, 3);
    default: return NULL;
    }
}

// As float32, which is how GGUF stores them and the tower uses them.
static bool is_number(const cJSON *value, double expected) {
    return (float)cJSON_GetNumberValue(value) == (float)expected;
}

static bool agrees(const setting *rule, const cJSON *value) {
    switch (rule->kind) {
    case NUMBER:
    case BUDGET: return is_number(value, rule->number);
    case TRUTH: return rule->number != 0 ? cJSON_IsTrue(value) : cJSON_IsFalse(value);
    case TEXT: return cJSON_IsString(value) && strcmp(value->valuestring, rule->text) == 0;
    case COLOUR:
        for (int i = 0; i < 3; i++)
            if (!is_number(cJSON_GetArrayItem(value, i), rule->colour[i])) return false;
        return cJSON_GetArraySize(value) == 3;
    default: return rule->kind == HARMLESS;
    }
}

static bool refuse(const setting *rule, const cJSON *value, failure *why) {
    cJSON *expected = to_json(rule);
    char *found_text = cJSON_PrintUnformatted(value), *expected_text = cJSON_PrintUnformatted(expected);
    fail(why, "it sets %.100s to %.100s, and glmvis implements %s%s; " UNIMPLEMENTED_REMEDY, value->string,
         found_text ? found_text : "another value", expected_text ? "only " : "no such setting",
         expected_text ? expected_text : "");
    free(found_text);
    free(expected_text);
    cJSON_Delete(expected);
    return false;
}

static bool check(const setting *rule, const cJSON *value, failure *why) {
    return !value || agrees(rule, value) || refuse(rule, value, why);
}

static bool read_epsilon(float *epsilon, const cJSON *value, failure *why) {
    const float number = (float)cJSON_GetNumberValue(value);
    if (!(number >= 1e-12f && number <= 1))
        return fail(why, "its %s is not a number from 1e-12 to 1; " UNIMPLEMENTED_REMEDY, value->string);
    if (*epsilon > 0 && *epsilon != number)
        return fail(why, "it sets %s to %g, and another file of these weights to %g; name the one file to use",
                    value->string, number, *epsilon);
    *epsilon = number;
    return true;
}

// The epsilon is taken as it is. Another token budget is only noted, since options can replace it.
static bool check_or_note(const setting *rule, const cJSON *value, stated_settings *stated, failure *why) {
    if (rule->kind == EPSILON) return !value || read_epsilon(&stated->epsilon, value, why);
    if (rule->kind != BUDGET) return check(rule, value, why);
    if (cJSON_IsNumber(value) && !agrees(rule, value))
        snprintf(stated->other_budget, sizeof stated->other_budget, "%.60s to %.10g", value->string,
                 value->valuedouble);
    return true;
}

static const setting *find(source from, const char *key) {
    for (const setting *rule = settings; rule < settings + SETTINGS; rule++)
        if (rule->keys[from] && strcmp(rule->keys[from], key) == 0) return rule;
    return NULL;
}

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static bool check_number(const cJSON *object, const char *key, double expected, failure *why) {
    return check(&(setting){.kind = NUMBER, .number = expected}, member(object, key), why);
}

// All of them but `spared`. transformers, the authority on these files, gives other keys no meaning.
static bool check_known_keys(source from, const cJSON *object, const char *spared, stated_settings *stated,
                             failure *why) {
    for (const setting *rule = settings; rule < settings + SETTINGS; rule++) {
        const char *key = rule->keys[from];
        if (key && strcmp(key, spared) != 0 && !check_or_note(rule, member(object, key), stated, why)) return false;
    }
    return true;
}

static bool read_depth(int *depth, const cJSON *value, failure *why) {
    if (!value) return true;
    for (*depth = MAX_DEPTH; *depth > 0; --*depth)
        if (is_number(value, *depth)) return true;
    return fail(why, "its %s is not from 1 to %d; " UNIMPLEMENTED_REMEDY, value->string, MAX_DEPTH);
}

static bool check_rotation(const cJSON *object, failure *why) {
    const cJSON *type = member(object, "rope_type");
    return check_number(object, "rope_theta", ROTARY_BASE, why) &&
           (agrees(&(setting){.kind = TEXT, .text = "default"}, type) ||
            check(&(setting){.kind = TEXT, .text = "axial"}, type, why));
}

bool settings_check_config(const cJSON *config, stated_settings *stated, failure *why) {
    const char *type = cJSON_GetStringValue(member(config, "model_type"));
    if (type && strncmp(type, MODEL_TYPE, strlen(MODEL_TYPE)) != 0)
        return fail(why,
                    "this is another model, of type %.100s; `glmvis pull` fetches the tower of " OFFICIAL_REPOSITORY,
                    type);
    const cJSON *vision = member(config, "vision_config");
    return check_known_keys(IN_CONFIG, vision, "", stated, why) &&
           check_number(vision, "num_attention_heads", HEADS, why) &&
           (cJSON_IsNull(member(vision, "head_dim")) || check_number(vision, "head_dim", HEAD_WIDTH, why)) &&
           check_rotation(vision, why) && check_rotation(member(vision, "rope_parameters"), why) &&
           check_rotation(member(vision, "rope_scaling"), why) &&
           read_depth(&stated->depth, member(vision, "depth"), why);
}

bool settings_check_processor(const cJSON *config, stated_settings *stated, failure *why) {
    static const setting video_budget = {.kind = BUDGET, .number = DEFAULT_VIDEO_MAX_TOKENS};
    const cJSON *image = member(config, "image_processor"), *video = member(config, "video_processor");
    return check_known_keys(IN_PROCESSOR, image ? image : config, "", stated, why) &&
           check_known_keys(IN_PROCESSOR, video, "max_image_tokens", stated, why) &&
           check_or_note(&video_budget, member(video, "max_image_tokens"), stated, why) &&
           check_number(video, "fps", DEFAULT_FPS, why);
}

cJSON *settings_config(int depth) {
    cJSON *config = cJSON_CreateObject();
    cJSON_AddStringToObject(config, "model_type", MODEL_TYPE);
    cJSON *vision = cJSON_AddObjectToObject(config, "vision_config");
    cJSON_AddStringToObject(vision, "model_type", MODEL_TYPE "_vision");
    cJSON_AddNumberToObject(vision, "depth", depth);
    for (const setting *rule = settings; rule < settings + SETTINGS; rule++)
        if (rule->keys[IN_CONFIG]) cJSON_AddItemToObject(vision, rule->keys[IN_CONFIG], to_json(rule));
    return config;
}

static bool check_architecture(const char *architecture, const cJSON *metadata, failure *why) {
    if (architecture && strcmp(architecture, "glm5-next-vision") == 0) return true;
    if (!architecture || strcmp(architecture, "clip") != 0)
        return fail(
            why,
            "this GGUF file holds a language model or another model (architecture %.100s), not the vision tower, "
            "which is a file of its own; fetch mmproj-BF16.gguf or GLM-5.3-Flash-Vision-Encoder.gguf, or run "
            "`glmvis pull`",
            architecture ? architecture : "unnamed");
    const char *projector = cJSON_GetStringValue(member(metadata, "clip.projector_type"));
    return (projector && (strcmp(projector, "glm5v") == 0 || strcmp(projector, "glm5next") == 0)) ||
           fail(why,
                "this is the mmproj of another model (projector %.100s); fetch the mmproj-BF16.gguf of GLM-5.3-Flash, "
                "or run `glmvis pull`",
                projector ? projector : "unnamed");
}

bool settings_check_gguf(const cJSON *metadata, stated_settings *stated, failure *why) {
    const char *architecture = cJSON_GetStringValue(member(metadata, "general.architecture"));
    if (!check_architecture(architecture, metadata, why)) return false;
    const source from = strcmp(architecture, "clip") == 0 ? IN_MMPROJ : IN_DS4;
    const size_t length = strlen(architecture);
    for (const cJSON *value = metadata->child; value; value = value->next) {
        if (strncmp(value->string, architecture, length) != 0 || value->string[length] != '.') continue;
        // GGUF has no one authority, so a key of the architecture that is not known here may change the result.
        const setting *rule = find(from, value->string + length + 1);
        if (!check_or_note(rule ? rule : &(setting){.kind = ABSENT}, value, stated, why)) return false;
    }
    return read_depth(&stated->depth,
                      member(metadata, from == IN_DS4 ? "glm5-next-vision.block_count" : "clip.vision.block_count"),
                      why);
}
