#include "weights/table.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name, *mmproj_name;
    size_t offset;
    int sides[5];
} table_row;

#define OUTER(member) offsetof(model, member)
#define INNER(member) offsetof(block_weights, member)

// clang-format off
static const table_row outer_rows[OUTER_TENSORS] = {
    {"patch_embed.proj.weight",            "v.patch_embd.weight",    OUTER(patch.weight),       {WIDTH, 3, 2, PATCH, PATCH}},
    {"patch_embed.proj.bias",              "v.patch_embd.bias",      OUTER(patch.bias),         {WIDTH}},
    {"post_layernorm.weight",              "v.post_ln.weight",       OUTER(final_norm),         {WIDTH}},
    {"downsample.weight",                  "mm.patch_merger.weight", OUTER(downsample.weight),  {OUT_WIDTH, WIDTH, 2, 2}},
    {"downsample.bias",                    "mm.patch_merger.bias",   OUTER(downsample.bias),    {OUT_WIDTH}},
    {"merger.proj.weight",                 "mm.model.fc.weight",     OUTER(merger_projection),  {OUT_WIDTH, OUT_WIDTH}},
    {"merger.post_projection_norm.weight", "mm.post_norm.weight",    OUTER(merger_norm.weight), {OUT_WIDTH}},
    {"merger.post_projection_norm.bias",   "mm.post_norm.bias",      OUTER(merger_norm.bias),   {OUT_WIDTH}},
    {"merger.gate_proj.weight",            "mm.gate.weight",         OUTER(merger_gate),        {MERGER_HIDDEN, OUT_WIDTH}},
    {"merger.up_proj.weight",              "mm.up.weight",           OUTER(merger_up),          {MERGER_HIDDEN, OUT_WIDTH}},
    {"merger.down_proj.weight",            "mm.down.weight",         OUTER(merger_down),        {OUT_WIDTH, MERGER_HIDDEN}},
};

// These follow "blocks.N." and "v.blk.N.".
static const table_row block_rows[BLOCK_TENSORS] = {
    {"norm1.weight",         "ln1.weight",         INNER(attention_norm),    {WIDTH}},
    {"attn.qkv.weight",      "attn_qkv.weight",    INNER(qkv.weight),        {3 * WIDTH, WIDTH}},
    {"attn.qkv.bias",        "attn_qkv.bias",      INNER(qkv.bias),          {3 * WIDTH}},
    {"attn.q_norm.weight",   "attn_q_norm.weight", INNER(q_norm),            {HEAD_WIDTH}},
    {"attn.k_norm.weight",   "attn_k_norm.weight", INNER(k_norm),            {HEAD_WIDTH}},
    {"attn.proj.weight",     "attn_out.weight",    INNER(projection.weight), {WIDTH, WIDTH}},
    {"attn.proj.bias",       "attn_out.bias",      INNER(projection.bias),   {WIDTH}},
    {"norm2.weight",         "ln2.weight",         INNER(mlp_norm),          {WIDTH}},
    {"mlp.gate_proj.weight", "ffn_gate.weight",    INNER(gate.weight),       {HIDDEN, WIDTH}},
    {"mlp.gate_proj.bias",   "ffn_gate.bias",      INNER(gate.bias),         {HIDDEN}},
    {"mlp.up_proj.weight",   "ffn_up.weight",      INNER(up.weight),         {HIDDEN, WIDTH}},
    {"mlp.up_proj.bias",     "ffn_up.bias",        INNER(up.bias),           {HIDDEN}},
    {"mlp.down_proj.weight", "ffn_down.weight",    INNER(down.weight),       {WIDTH, HIDDEN}},
    {"mlp.down_proj.bias",   "ffn_down.bias",      INNER(down.bias),         {WIDTH}},
};
// clang-format on

static table_entry entries[MAX_TENSORS];

static table_entry expand(const table_row *row, int block) {
    table_entry entry = {.rows = 1, .columns = 1, .block = block, .offset = row->offset};
    if (block < 0) {
        snprintf(entry.name, sizeof entry.name, "%s", row->name);
        snprintf(entry.mmproj_name, sizeof entry.mmproj_name, "%s", row->mmproj_name);
    } else {
        snprintf(entry.name, sizeof entry.name, "blocks.%d.%s", block, row->name);
        snprintf(entry.mmproj_name, sizeof entry.mmproj_name, "v.blk.%d.%s", block, row->mmproj_name);
        entry.offset += offsetof(model, blocks) + block * sizeof(block_weights);
    }
    for (size_t i = 0; i < sizeof row->sides / sizeof *row->sides && row->sides[i]; i++) {
        entry.shape.sides[entry.shape.rank++] = row->sides[i];
        if (i == 0 && row->sides[1])
            entry.rows = row->sides[i];
        else
            entry.columns *= row->sides[i];
    }
    return entry;
}

static void expand_all(void) {
    table_entry *next = entries;
    for (int i = 0; i < OUTER_TENSORS; i++) *next++ = expand(&outer_rows[i], -1);
    for (int block = 0; block < MAX_DEPTH; block++)
        for (int i = 0; i < BLOCK_TENSORS; i++) *next++ = expand(&block_rows[i], block);
}

const table_entry *table_entries(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, expand_all);
    return entries;
}

int table_count(int depth) { return OUTER_TENSORS + depth * BLOCK_TENSORS; }

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

static const char *after_prefix(const char *stored_name) {
    static const char *const prefixes[] = {OFFICIAL_PREFIX, "visual.", "vision_tower.", "vision_model."};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (starts_with(stored_name, prefixes[i])) return stored_name + strlen(prefixes[i]);
    return NULL;
}

bool table_claims(const char *stored_name) {
    return after_prefix(stored_name) || starts_with(stored_name, "v.") || starts_with(stored_name, "mm.");
}

int table_find(const char *stored_name) {
    const table_entry *table = table_entries();
    const char *name = after_prefix(stored_name);
    for (int i = 0; i < MAX_TENSORS; i++)
        if (name ? strcmp(name, table[i].name) == 0 : strcmp(stored_name, table[i].mmproj_name) == 0) return i;
    return -1;
}

const tensor *table_tensor(const model *weights, const table_entry *entry) {
    return (const tensor *)((const char *)weights + entry->offset);
}
