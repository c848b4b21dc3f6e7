// Seeded properties of file lists, output names and manifests.
#include "base/allocate.h"
#include "base/paths.h"
#include "encoder/sources/file_list.h"
#include "encoder/store/ledger.h"
#include "tests/check.h"

#include <locale.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 300, NAMES = 24, NAME_BYTES = 128 };

static const encode_settings settings = {.request.stop.kind = STAGE_OUTPUT};

// A name made of what troubles parsers. It starts and ends with a letter.
static void random_name(char *name, bool with_line_ends) {
    static const char *const parts[] = {"a",  "/",       "..", ".",  " ",    "\"",   "\\",
                                        "\t", "\033[2J", "é",  "猫", "\xff", "\xc3", "\xed\xa0\x80",
                                        "%s", "\r",      "\n"};
    const unsigned choices = sizeof parts / sizeof *parts - (with_line_ends ? 0 : 2);
    name = stpcpy(name, "n");
    for (unsigned count = random_bits() % 16; count > 0; count--) name = stpcpy(name, parts[random_bits() % choices]);
    stpcpy(name, "g");
}

TEST(a_list_gives_its_paths_however_it_was_saved) {
    static const char *const line_ends[] = {"\n", "\r\n", "\r", " \t\n\n", "\r\n \t\r\n", "\n\xef\xbb\xbf"};
    for (int round = 0; round < ROUNDS; round++) {
        char names[NAMES][NAME_BYTES], text[NAMES * (NAME_BYTES + 8)], *end = text;
        const bool nul_separated = round % 2;
        if (!nul_separated && random_bits() % 2) end = stpcpy(end, "\xef\xbb\xbf");
        for (int i = 0; i < NAMES; i++) {
            random_name(names[i], nul_separated);
            end = stpcpy(end, names[i]);
            if (i + 1 < NAMES || random_bits() % 2)
                end = nul_separated ? end + 1 : stpcpy(end, line_ends[random_bits() % 6]);
        }
        file_list list = {.stream = fmemopen(text, end - text, "r"), .name = "list", .nul_separated = nul_separated};
        failure why;
        int matched = 0;
        list_step step;
        while ((step = file_list_next(&list, &why)) == LIST_PATH && matched < NAMES &&
               !strcmp(list.path, names[matched]))
            matched++;
        fclose(list.stream);
        CHECK(step == LIST_END && matched == NAMES, "round %d: path %d differs", round, matched);
    }
}

TEST(an_output_name_stays_inside_its_folder) {
    const char *const cases[][2] = {{"a/b.jpg", "a/b.jpg"},        {"/x//y/./z", "x/y/z"}, {"../../a", "a"},
                                    {"a/../..b/...", "a/..b/..."}, {"./.a/", ".a"},        {"/..", ""}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *name = contained_name(cases[i][0]);
        const bool right = !strcmp(name, cases[i][1]);
        free(name);
        CHECK(right, "%s", cases[i][0]);
    }
    for (int round = 0; round < 100 * ROUNDS; round++) {
        char path[NAME_BYTES], padded[NAME_BYTES + 2];
        random_name(path, true);
        char *name = contained_name(path + 1);
        snprintf(padded, sizeof padded, "/%s/", name);
        const bool inside = !*name || (!strstr(padded, "/../") && !strstr(padded, "//"));
        free(name);
        CHECK(inside, "round %d", round);
    }
}

// Stored shards depend on these: with another hash, a resumed job would look for its rows in the wrong matrix.
TEST(shards_keep_their_members_from_release_to_release) {
    CHECK(shard_includes((shard){541, 1000}, "a/b.jpg") && shard_includes((shard){210, 1000}, "000123.png"), "moved");
}

static void file_by_name(void *entries, const manifest_entry *entry) {
    ledger_slot slot;
    ledger_get(entries, entry->name, &slot);
    ledger_index(entries, entry->name, entry, &slot, NULL);
}

static ledger *load(const char *path, const cJSON *header) {
    failure why;
    ledger *entries = ledger_open(path, header, NULL, &why);
    if (!entries || !ledger_load(entries, file_by_name, entries, &why)) abort();
    return entries;
}

// Writes entries under names that repeat, and notes where each line ends. An entry's size is its number.
static bool write_manifest(const char *path, const cJSON *header, char *names[NAMES], long ends[NAMES]) {
    ledger *written = load(path, header);
    for (int i = 0; i < NAMES; i++) {
        char name[NAME_BYTES];
        random_name(name, true);
        names[i] = i > 0 && random_bits() % 3 == 0 ? copy_text(names[random_bits() % i]) : contained_name(name);
        const input item = {.path = names[i], .name = names[i], .seen = {i, INT64_MAX - i}};
        ledger_slot slot = {0};
        ledger_append(written, manifest_line(&item, NULL, name, &settings), &slot);
        ends[i] = slot.line.offset + slot.line.length;
    }
    const bool complete = ledger_write(written, &(failure){0});
    ledger_close(written);
    return complete;
}

// Whether each name has its last entry among the first `whole`, and no other.
static bool holds_last_entries(const char *path, const cJSON *header, char *const names[NAMES], int whole) {
    ledger *opened = load(path, header);
    bool holds = true;
    for (int i = 0; holds && i < NAMES; i++) {
        int last = whole - 1;
        while (last >= 0 && strcmp(names[last], names[i]) != 0) last--;
        manifest_entry entry = {0};
        ledger_slot slot;
        ledger_get(opened, names[i], &slot);
        holds =
            ledger_read(opened, slot.line, &entry)
                ? entry.seen.size == last && entry.seen.modified_ns == INT64_MAX - last && !strcmp(entry.name, names[i])
                : last < 0;
        manifest_entry_free(&entry);
    }
    holds = holds && ledger_compact(opened, &(failure){0});
    ledger_close(opened);
    return holds;
}

TEST(a_manifest_cut_anywhere_keeps_its_whole_entries) {
    setlocale(LC_CTYPE, "C.UTF-8");
    for (int round = 0; round < ROUNDS; round++) {
        char path[] = "/dev/shm/glmvis-manifest-XXXXXX", *names[NAMES];
        long ends[NAMES];
        close(mkstemp(path));
        cJSON *header = manifest_header(&npy_format, &settings);
        bool right = write_manifest(path, header, names, ends);
        const int whole = 1 + (int)(random_bits() % (NAMES - 1));
        right = right && truncate(path, ends[whole - 1] + random_bits() % (ends[whole] - ends[whole - 1])) == 0;
        for (int pass = 0; pass < 2; pass++) // the second sees it compacted
            right = right && holds_last_entries(path, header, names, whole);
        for (int i = 0; i < NAMES; i++) free(names[i]);
        cJSON_Delete(header);
        unlink(path);
        CHECK(right, "round %d", round);
    }
}

TEST(a_manifest_cannot_name_a_file_outside_its_folder) {
    const char *const names[] = {"\"name\":\"a\"", "\"name\":\"../a\"", "\"name\":\"/a\"", "\"name\":\"\"",
                                 "\"name\":\"\ufffd\",\"name_hex\":\"2e2e2f61\""};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char line[128];
        const int length =
            snprintf(line, sizeof line, "{%s,\"path\":\"a\",\"source\":\"/a\",\"outcome\":\"done\"}\n", names[i]);
        manifest_entry entry;
        const bool taken = manifest_entry_parse(&entry, line, (line_place){0, length});
        manifest_entry_free(&entry);
        CHECK(taken == (i == 0), "%s", line);
    }
}
