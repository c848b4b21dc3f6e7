// Every layout of the weights opens as the same model, and what is not the tower is refused with its cause.
// The files are sparse: only a tensor's first and last rows are written, with values that every type holds exactly.
#include "tests/check.h"
#include "tests/weight_files.h"
#include "weights/checkpoint.h"
#include "weights/weights.h"

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEPTH = 2, TENSORS = OUTER_TENSORS + DEPTH * BLOCK_TENSORS, PATCH_WEIGHT = 0, DOWNSAMPLE_WEIGHT = 3 };

typedef enum { OFFICIAL, MLX, DS4, MMPROJ } layout;

typedef struct {
    layout kind;
    planned_tensor tensors[TENSORS + 2]; // in the table's order; then an mmproj's second frame, or a test's own
    int count;
    planned_key keys[8];
} plan;

static char folder[] = "/tmp/glmvis-weights-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    return place->level ? remove(path) : 0;
}

static void empty_folder(void) { nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }
__attribute__((constructor)) static void make_folder(void) {
    if (!mkdtemp(folder)) abort();
}
__attribute__((destructor)) static void remove_folder(void) {
    empty_folder();
    rmdir(folder);
}

static void write_text(const char *name, const char *text) {
    FILE *file = fopen(path_in(folder, name).text, "w");
    fputs(text, file);
    fclose(file);
}

// In units of 1/128.
static int8_t value_at(int index, int row, int column) {
    return (int8_t)((uint32_t)(index * 40503 + row * 7919 + column + 1) * 2654435761u >> 24);
}

// Which column of the model a column of the file holds.
static int model_column(const plan *files, int slot, int column) {
    const int plane = PATCH * PATCH;
    if (files->kind == MMPROJ && (slot == PATCH_WEIGHT || slot == TENSORS))
        return (column / plane * 2 + (slot == TENSORS)) * plane + column % plane;
    if (files->kind == MLX && slot == PATCH_WEIGHT) return column % 3 * 2 * plane + column / 3;
    if (files->kind == MLX && slot == DOWNSAMPLE_WEIGHT) return column % WIDTH * 4 + column / WIDTH;
    return column;
}

static void write_row(FILE *file, const plan *files, int slot, bool is_last) {
    const planned_tensor *planned = &files->tensors[slot];
    const int rows = planned->shape.rank > 1 ? (int)planned->shape.sides[0] : 1, row = is_last ? rows - 1 : 0;
    const int columns = (int)planned_values(planned) / rows;
    fseek(file, planned->offset + (long)values_bytes(planned->type, (size_t)row * columns), SEEK_SET);
    for (int column = 0; column < columns; column++) {
        const int8_t value = value_at(slot % TENSORS, row, model_column(files, slot, column));
        uint32_t stored = (uint8_t)value;
        if (planned->type == TYPE_Q8_0 && column % Q8_VALUES == 0) put_integer(file, 0x2000, 2); // 1/128 in FP16
        if (planned->type != TYPE_Q8_0) values_narrow(&stored, planned->type, &(float){(float)value / 128}, 1);
        put_integer(file, stored, planned->type == TYPE_Q8_0 ? 1 : values_bytes(planned->type, 1));
    }
}

static plan plan_of(layout kind, value_type matrix_type) {
    plan files = {kind, .count = TENSORS};
    for (int i = 0; i < TENSORS; i++) {
        const table_entry *entry = &table_entries()[i];
        planned_tensor *next = &files.tensors[i];
        *next =
            (planned_tensor){.type = kind == MMPROJ && entry->shape.rank != 2 ? TYPE_F32 : matrix_type, entry->shape};
        snprintf(next->name, sizeof next->name, "%s%s",
                 kind == MMPROJ ? ""
                 : kind == MLX  ? "vision_tower."
                                : "model.visual.",
                 kind == MMPROJ ? entry->mmproj_name : entry->name);
    }
    if (kind == MLX) {
        files.tensors[PATCH_WEIGHT].shape = (tensor_shape){5, {1024, 2, 14, 14, 3}};
        files.tensors[DOWNSAMPLE_WEIGHT].shape = (tensor_shape){4, {4096, 2, 2, 1024}};
    } else if (kind == DS4) {
        files.keys[0] = (planned_key){"general.architecture", .text = "glm5-next-vision"};
        files.keys[1] = (planned_key){"glm5-next-vision.image_token_id", .number = 154854};
        files.keys[2] = (planned_key){"glm5-next-vision.attention.layer_norm_rms_epsilon", .number = 1e-5};
    } else if (kind == MMPROJ) {
        static const float mean[] = PIXEL_MEAN;
        files.tensors[PATCH_WEIGHT].shape = (tensor_shape){4, {1024, 3, 14, 14}};
        files.tensors[files.count] = files.tensors[PATCH_WEIGHT];
        strcpy(files.tensors[files.count++].name, "v.patch_embd.weight.1");
        files.keys[0] = (planned_key){"general.architecture", .text = "clip"};
        files.keys[1] = (planned_key){"clip.projector_type", .text = matrix_type == TYPE_F16 ? "glm5next" : "glm5v"};
        files.keys[2] = (planned_key){"clip.vision.image_mean", .colour = mean};
    }
    return files;
}

// Writes the tensors from `first` to before `end`.
static file_path save_part(plan *files, const char *name, int first, int end) {
    const file_path path = path_in(folder, name);
    FILE *file = fopen(path.text, "w");
    const long size = files->kind >= DS4 ? write_gguf_header(file, files->keys, files->tensors + first, end - first)
                                         : write_safetensors_header(file, files->tensors + first, end - first);
    for (int slot = first; slot < end; slot++) {
        write_row(file, files, slot, false);
        write_row(file, files, slot, true);
    }
    if (fclose(file) || truncate(path.text, size)) abort();
    return path;
}

static file_path save(plan *files, const char *name) { return save_part(files, name, 0, files->count); }

static bool row_is_right(const tensor *found, int index, int row) {
    static float values[MERGER_HIDDEN];
    values_widen(values, (const char *)found->data + values_bytes(found->type, (size_t)row * found->columns),
                 found->type, found->columns);
    for (int column = 0; column < found->columns; column++)
        if (values[column] * 128 != (float)value_at(index, row, column)) return false;
    return true;
}

static void expect_tower(const char *path) {
    failure why;
    weights *opened = weights_open(path, &why);
    CHECK(opened, "%s", why.text);
    const model *tower = weights_model(opened);
    int right = 0;
    for (; tower->depth == DEPTH && right < TENSORS; right++) {
        const tensor *found = table_tensor(tower, &table_entries()[right]);
        if (!row_is_right(found, right, 0) || !row_is_right(found, right, found->rows - 1)) break;
    }
    const bool is_stand_in = weights_are_stand_in(opened), has_defaults = weights_check_default_budget(opened, &why);
    weights_close(opened);
    CHECK(has_defaults, "%s", why.text);
    CHECK(right == TENSORS, "%s: %s has other values", path, table_entries()[right].name);
    CHECK(!is_stand_in, "%s is not marked as a stand-in", path);
}

static void expect_refusal(const char *path, const char *cause) {
    failure why;
    weights *opened = weights_open(path, &why);
    const bool accepted = opened && weights_check_default_budget(opened, &why);
    weights_close(opened);
    CHECK(!accepted, "%s was accepted; expected: %s", path, cause);
    CHECK(strstr(why.text, cause) && strstr(why.text, folder), "expected the path and '%s' in: %s", cause, why.text);
}

static uint64_t fingerprint_at(const char *path) {
    failure why;
    weights *opened = weights_open(path, &why);
    const uint64_t fingerprint = opened ? strtoull(weights_fingerprint(opened), NULL, 16) : 0;
    weights_close(opened);
    return fingerprint;
}

TEST(the_tower_is_found_under_every_prefix_in_use) {
    static const char *const names[] = {"model.visual.downsample.bias", "visual.downsample.bias",
                                        "vision_tower.downsample.bias", "vision_model.downsample.bias"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        CHECK(table_claims(names[i]) && table_find(names[i]) == table_find("mm.patch_merger.bias"), "%s", names[i]);
}

TEST(the_table_has_the_published_size) {
    size_t bytes = 0;
    for (int i = 0; i < table_count(OFFICIAL_DEPTH); i++)
        bytes += 2L * table_entries()[i].rows * table_entries()[i].columns;
    CHECK(table_count(OFFICIAL_DEPTH) == 347 && bytes == 1127254016, "%zu bytes", bytes);
}

TEST(equal_values_give_the_same_model_and_fingerprint_in_every_layout) {
    static const struct {
        layout kind;
        value_type type;
    } cases[] = {{OFFICIAL, TYPE_BF16}, {OFFICIAL, TYPE_F16}, {OFFICIAL, TYPE_F32}, {MLX, TYPE_BF16},
                 {DS4, TYPE_BF16},      {MMPROJ, TYPE_BF16},  {MMPROJ, TYPE_F16},   {MMPROJ, TYPE_Q8_0}};
    uint64_t first = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        plan files = plan_of(cases[i].kind, cases[i].type);
        const file_path path = save(&files, "weights");
        expect_tower(path.text);
        const uint64_t fingerprint = fingerprint_at(path.text);
        if (i == 0) first = fingerprint;
        CHECK(fingerprint && fingerprint == first, "case %zu has another fingerprint", i);
    }
}

TEST(one_bit_changes_the_fingerprint) {
    plan files = plan_of(OFFICIAL, TYPE_BF16);
    files.tensors[TENSORS - 1].type = TYPE_F32;
    const file_path path = save(&files, "weights");
    const uint64_t before = fingerprint_at(path.text);
    // In the middle of a large BF16 matrix; and the lowest bit of the last float, which BF16 would lose.
    const long places[] = {files.tensors[9].offset + 12345678,
                           files.tensors[TENSORS - 1].offset + planned_bytes(&files.tensors[TENSORS - 1]) - 4};
    for (int i = 0; i < 2; i++) {
        FILE *file = fopen(save(&files, "weights").text, "r+");
        fseek(file, places[i], SEEK_SET);
        fputc(1, file);
        fclose(file);
        const uint64_t after = fingerprint_at(path.text);
        CHECK(after && after != before, "change %d went unnoticed", i);
    }
}

TEST(a_folder_needs_only_the_shards_of_the_tower) {
    empty_folder();
    expect_refusal(folder, "has no .safetensors or .gguf file");
    plan files = plan_of(OFFICIAL, TYPE_BF16);
    files.tensors[files.count++] =
        (planned_tensor){"model.language_model.norm.weight", TYPE_F32, {1, {8}}, .foreign_type = 1};
    expect_refusal(save_part(&files, "model-1.safetensors", TENSORS, TENSORS + 1).text, "shard of the language model");
    write_text(INDEX_FILE, "{\"weight_map\": {\"lm_head.weight\": \"model-0.safetensors\","
                           "\"model.visual.downsample.bias\": \"model-2.safetensors\","
                           "\"model.visual.blocks.1.norm1.weight\": \"model-3.safetensors\"}}");
    expect_refusal(folder, "needs the shard model-2.safetensors");

    // What is there would pass for a whole tower of one block.
    save_part(&files, "model-2.safetensors", 0, table_count(1));
    expect_refusal(folder, "needs the shard model-3.safetensors");
    const file_path last = save_part(&files, "model-3.safetensors", table_count(1), files.count);
    expect_tower(folder);
    expect_refusal(last.text, "the tower lacks patch_embed.proj.weight");

    write_text("model-9.safetensors", "<html>");
    write_text("model-3.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    expect_refusal(folder, "model-3.safetensors: this is a Git LFS pointer");
    unlink(path_in(folder, "model-9.safetensors").text);
    save_part(&files, "model-3.safetensors", table_count(1), files.count);

    write_text("config.json", "\xef\xbb\xbf{\"vision_config\": {\"depth\": 2}}\r\n");
    write_text("model-0.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    write_text("._model-2.safetensors", "a sidecar from macOS");
    write_text(INDEX_FILE, "not read while the headers will do");
    expect_tower(folder);

    write_text(INDEX_FILE, "{}");
    CHECK(truncate(last.text, 100000) == 0, "cannot cut the shard");
    expect_refusal(folder, "model-3.safetensors: the file is cut short, at 100000 of");
}

TEST(a_folder_of_gguf_files_gives_its_one_tower) {
    empty_folder();
    plan text = {DS4, .keys = {{"general.architecture", .text = "glm5-next"}}}, files = plan_of(MMPROJ, TYPE_BF16);
    expect_refusal(save(&text, "GLM-Q4.gguf").text, "language model or another model (architecture glm5-next)");
    expect_refusal(folder, "fetch mmproj-BF16.gguf");
    save(&files, "mmproj-BF16.gguf");
    expect_tower(folder);
    save(&files, "mmproj-F16.gguf");
    expect_refusal(folder, "name the one file to use");
}

TEST(other_models_are_named) {
    plan files = plan_of(OFFICIAL, TYPE_BF16);
    files.tensors[DOWNSAMPLE_WEIGHT].shape.sides[0] = 1536;
    expect_refusal(save(&files, "weights").text,
                   "GLM-OCR: model.visual.downsample.weight has shape [1536, 1024, 2, 2], "
                   "where GLM-5.3-Flash has [4096, 1024, 2, 2]");
    files = plan_of(OFFICIAL, TYPE_BF16);
    files.tensors[TENSORS - 2].shape = (tensor_shape){2, {HIDDEN, WIDTH}};
    expect_refusal(save(&files, "weights").text, "blocks.1.mlp.down_proj.weight has shape [4096, 1024]");
    files = plan_of(OFFICIAL, TYPE_BF16);
    files.tensors[files.count++] = (planned_tensor){"model.visual.pos_embed.weight", .shape = {1, {8}}};
    expect_refusal(save(&files, "weights").text, "has no tensor model.visual.pos_embed.weight");
    files = plan_of(MMPROJ, TYPE_BF16);
    expect_refusal(save_part(&files, "weights", 0, TENSORS).text, "lacks v.patch_embd.weight.1");
    files.keys[1].text = "qwen3vl_merger";
    expect_refusal(save(&files, "weights").text, "mmproj of another model (projector qwen3vl_merger)");
}

TEST(quantised_towers_are_named) {
    plan files = plan_of(MMPROJ, TYPE_F16);
    files.tensors[OUTER_TENSORS + 1].foreign_type = 12;
    expect_refusal(save(&files, "weights").text, "v.blk.0.attn_qkv.weight, of type Q4_K");
    files = plan_of(MLX, TYPE_BF16);
    files.tensors[OUTER_TENSORS + 1].foreign_type = 1;
    files.tensors[OUTER_TENSORS + 1].shape.sides[1] /= 8;
    expect_refusal(save(&files, "weights").text, "quantised in a way that glmvis does not read");
    files = plan_of(OFFICIAL, TYPE_BF16);
    strcpy(files.tensors[OUTER_TENSORS + 1].name, "model.visual.blocks.0.attn.qkv.suh");
    expect_refusal(save(&files, "weights").text, "quantised in a way that glmvis does not read");
}

TEST(files_that_are_not_weights_are_named) {
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"},
        {"<!DOCTYPE html>", "web page"},
        {"PK\3\4 archive/data.pkl", "zip archive"},
        {"", "empty"},
        {"Entry not found", "neither a safetensors nor a GGUF file"}};
    const file_path path = path_in(folder, "weights");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_text("weights", cases[i][0]);
        expect_refusal(path.text, cases[i][1]);
    }
    plan files = plan_of(DS4, TYPE_BF16);
    write_text("unfinished.gguf.aria2", "");
    expect_refusal(save(&files, "unfinished.gguf").text, "aria2 has not finished");
    expect_refusal(path_in(folder, "absent").text, "No such file");
    CHECK(mkfifo(path_in(folder, "pipe").text, 0600) == 0, "cannot make a pipe");
    expect_refusal(path_in(folder, "pipe").text, "not a regular file");
}

TEST(settings_in_a_checkpoint_are_never_ignored) {
    static const char *const cases[][3] = {
        {"config.json", "{\"model_type\": \"glm_ocr\"}", "another model, of type glm_ocr"},
        {"config.json", "{\"vision_config\": {\"rms_norm_eps\": 0}}", "rms_norm_eps is not a number from"},
        {"config.json", "{\"vision_config\": {\"rms_norm_eps\": \"1e-6\"}}", "rms_norm_eps is not a number from"},
        {"config.json", "{\"vision_config\": {\"swiglu_limit\": null}}", "swiglu_limit to null"},
        {"config.json", "{\"vision_config\": {\"hidden_act\": \"gelu\"}}", "hidden_act to \"gelu\""},
        {"config.json", "{\"vision_config\": {\"num_heads\": 8}}", "num_heads to 8"},
        {"config.json", "{\"vision_config\": {\"rope_parameters\": {\"rope_theta\": 100}}}", "rope_theta to 100"},
        {"config.json", "{\"vision_config\": {\"depth\": 1}}", "a depth of 1, but the tensors have 2"},
        {"config.json", "{\"vision_config\": {\"depth\": 3}}", "lacks blocks.2.norm1.weight"},
        {"config.json", "{\"vision_config\": ", "not a JSON object"},
        {"processor_config.json", "{\"image_processor\": {\"image_std\": [0.5, 0.5, 0.5]}}",
         "image_std to [0.5,0.5,0.5]"},
        {"processor_config.json", "{\"video_processor\": {\"fps\": 1}}", "fps to 1"},
        {"processor_config.json", "{\"video_processor\": {\"max_image_tokens\": 8000}}", "max_image_tokens to 8000"},
        {"preprocessor_config.json", "{\"max_image_tokens\": 4096}", "max_image_tokens to 4096"},
    };
    empty_folder();
    plan files = plan_of(OFFICIAL, TYPE_BF16);
    const file_path shard = save(&files, "model-00062-of-00062.safetensors");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_text(cases[i][0], cases[i][1]);
        expect_refusal(folder, cases[i][2]);
        expect_refusal(shard.text, cases[i][2]);
        unlink(path_in(folder, cases[i][0]).text);
    }
    write_text("config.json",
               "{\"model_type\": \"glm5_next\", \"vision_config\": {\"image_size\": 448, \"swiglu_limit\": 10,"
               "\"rope_parameters\": {\"rope_type\": \"axial\", \"rope_theta\": 10000.0}}}");
    write_text("processor_config.json",
               "{\"image_processor\": {\"rescale_factor\": 0.00392156862745098,"
               "\"image_mean\": [0.48145466, 0.4578275, 0.40821073], \"max_image_tokens\": 8000},"
               "\"video_processor\": {\"max_image_tokens\": 240000, \"fps\": 2.0}}");
    expect_tower(folder);
}

static void expect_epsilon(const char *path, float expected) {
    failure why;
    weights *opened = weights_open(path, &why);
    CHECK(opened, "%s", why.text);
    const float found[] = {weights_model(opened)->rms_epsilon, weights_model(opened)->block_epsilon};
    weights_close(opened);
    CHECK(found[0] == expected && found[1] == expected, "%s has the epsilons %g and %g", path, found[0], found[1]);
}

TEST(a_checkpoint_keeps_its_own_epsilon) {
    empty_folder();
    plan files = plan_of(OFFICIAL, TYPE_BF16);
    const file_path shard = save(&files, "model.safetensors");
    expect_epsilon(folder, 1e-5f);
    const uint64_t usual = fingerprint_at(folder);
    write_text("config.json", "{\"vision_config\": {\"rms_norm_eps\": 1e-6}}");
    expect_epsilon(folder, 1e-6f);
    expect_epsilon(shard.text, 1e-6f);
    const uint64_t other = fingerprint_at(folder);
    CHECK(other != usual, "results of the two would be taken for each other");

    files = plan_of(DS4, TYPE_BF16);
    files.keys[2].number = 1e-6;
    CHECK(fingerprint_at(save(&files, "tower.gguf").text) == other, "the fingerprint depends on the layout");
    files = plan_of(MMPROJ, TYPE_BF16);
    files.keys[3] = (planned_key){"clip.vision.attention.layer_norm_epsilon", .number = 1e-4};
    expect_epsilon(save(&files, "tower.gguf").text, 1e-4f);
    unlink(shard.text);
    expect_refusal(folder, "rms_norm_eps to 1e-06, and another file of these weights to 0.0001");
}

TEST(settings_in_a_gguf_file_are_never_ignored) {
    static const struct {
        layout kind;
        planned_key key;
        const char *cause;
    } cases[] = {
        {MMPROJ,
         {"clip.vision.swiglu_clamp", .number = 7},
         "clip.vision.swiglu_clamp to 7, and glmvis implements only 10"},
        {MMPROJ, {"clip.vision.n_wa_pattern", .number = 8}, "n_wa_pattern to 8, and glmvis implements no such setting"},
        {MMPROJ, {"clip.vision.block_count", .number = 24}, "lacks blocks.2.norm1.weight"},
        {DS4, {"glm5-next-vision.image.max_tokens", .number = 4096}, "max_tokens to 4096"},
        {DS4, {"glm5-next-vision.block_count", .number = 65}, "not from 1 to 64"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        plan files = plan_of(cases[i].kind, TYPE_BF16);
        files.keys[3] = cases[i].key;
        expect_refusal(save(&files, "weights").text, cases[i].cause);
    }
}
