// Seeded random histories of a folder and of a matrix, each step of which is checked against a model in memory.
// HISTORIES=N in the environment runs that many of each, and FIRST_HISTORY=N starts at that seed.
#include "base/allocate.h"
#include "base/mapping.h"
#include "encoder/formats/array.h"
#include "encoder/store/manifest.h"
#include "tests/check.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <spawn.h>

#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FOLDERS = 3, NAMES = 3, SOURCES = FOLDERS * NAMES, STEPS_A_HISTORY = 24, USUAL_HISTORIES = 6, KILLED = 137 };
enum { ROW_VALUES = PATCH_VALUES, MOST_VALUES = 2 * CELL_PATCHES * ROW_VALUES };
// An image's versions count from 1. Version 0 is its absence.
enum { ABSENT = 0, MOST_VERSIONS = 64 };

typedef struct {
    char path[8];
    int version, versions_made;
    bool is_spoilt;
    uint64_t may_hold;   // a bit for each version of which the store may have the result
    bool may_have_moved; // within a matrix, by a run that was cut short
} source;

typedef struct {
    int folders[FOLDERS], folder_count;
    bool typo, prune, overwrite, changes_type;
    int shards;
} command;

// The model.
static struct {
    const char *output;
    bool is_matrix, is_known; // no run has been cut short since the last that ended
    value_type type;
    source sources[SOURCES];
    int order[SOURCES], order_count;
    long clock;
} world;

static char program[PATH_MAX], faulty_program[PATH_MAX];
static failure fault_found;
static FILE *story;

static int below(int bound) { return (int)(random() % bound); }
static uint64_t bit(int version) { return (uint64_t)1 << version; }
static bool is_good(const source *image) { return image->version != ABSENT && !image->is_spoilt; }
static int width_of(int version) { return CELL * (1 + version % 2); }
static size_t rows_of(int version) { return (size_t)CELL_PATCHES * (width_of(version) / CELL); }

// The sources

static void paint(uint8_t *pixels, const source *image, int version) {
    for (int i = 0; i < 3 * CELL * width_of(version); i++)
        pixels[i] = i % 3 == 0 ? image - world.sources : i % 3 == 1 ? version : i % 251;
}

static void write_source(source *image, bool spoilt) {
    image->version = ++image->versions_made;
    image->is_spoilt = spoilt;
    uint8_t pixels[3 * 2 * CELL * CELL];
    paint(pixels, image, image->version);
    FILE *file = fopen(image->path, "w");
    fprintf(file, "%s %d %d 255\n", spoilt ? "no" : "P6", width_of(image->version), CELL);
    fwrite(pixels, 3, (size_t)CELL * width_of(image->version), file);
    fclose(file);
    const struct timespec time = {.tv_sec = ++world.clock};
    utimensat(AT_FDCWD, image->path, (struct timespec[]){time, time}, 0);
    fprintf(story, "%s %s\n", spoilt ? "spoil" : "write", image->path);
}

static void delete_source(source *image) {
    image->version = ABSENT;
    unlink(image->path);
    fprintf(story, "delete %s\n", image->path);
}

// The commands

static command random_command(void) {
    command made = {
        .typo = !below(6), .prune = !below(5), .overwrite = !below(8), .shards = world.is_matrix ? 0 : below(4)};
    const int first = below(FOLDERS), stride = 1 + below(FOLDERS - 1);
    made.folder_count = 1 + below(FOLDERS);
    for (int i = 0; i < made.folder_count; i++) made.folders[i] = (first + i * stride) % FOLDERS;
    return made;
}

// The sources that it names, in its order.
static int list_named(int named[SOURCES], const command *asked) {
    int count = 0;
    for (int i = 0; i < asked->folder_count * NAMES; i++) {
        const int number = asked->folders[i / NAMES] * NAMES + i % NAMES;
        if (world.sources[number].version != ABSENT) named[count++] = number;
    }
    return count;
}

static bool is_named(const command *asked, int number) {
    for (int i = 0; i < asked->folder_count; i++)
        if (asked->folders[i] == number / NAMES) return world.sources[number].version != ABSENT;
    return false;
}

static value_type type_of(const command *asked) {
    return asked->changes_type == (world.type == TYPE_F32) ? TYPE_F16 : TYPE_F32;
}

// Takes over the line, whose words are the arguments. Adds the count of encoded images to *encoded.
static int spawn(const char *path, char *line, int *encoded) {
    fprintf(story, "%s\n", line);
    char *arguments[32] = {0};
    int count = 0, status;
    for (char *rest = line; rest;) arguments[count++] = strsep(&rest, " ");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "messages", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    if (posix_spawn(&child, path, &actions, NULL, arguments, environ) || waitpid(child, &status, 0) < 0) abort();
    posix_spawn_file_actions_destroy(&actions);
    free(line);
    FILE *messages = fopen("messages", "r");
    for (char text[1024]; fgets(text, sizeof text, messages);) {
        fprintf(story, "    %s", text);
        if (strstr(text, " encoded, ")) *encoded += (int)strtol(text + strlen("glmvis: "), NULL, 10);
    }
    fclose(messages);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// Runs each shard in turn, and returns the highest status. `fault` is NULL, or one that tests/tools/faulty.c knows.
static int run(const command *asked, const char *fault, int *encoded) {
    char folders[2 * FOLDERS + 1] = "", start[32] = "glmvis encode", share[32] = "";
    for (int i = 0; i < asked->folder_count; i++) snprintf(folders + 2 * i, 3, " %c", 'a' + asked->folders[i]);
    int worst = 0;
    for (int i = 0; i < MAX(asked->shards, 1); i++) {
        if (fault) snprintf(start, sizeof start, "faulty %s %d", fault, below(1 + below(90)));
        if (asked->shards) snprintf(share, sizeof share, " --shard %d/%d", i, asked->shards);
        char *line = format_text("%s%s%s -o %s --stage patches --min-tokens 1 --dtype %s%s%s%s%s", start,
                                 asked->typo ? " typo" : "", folders, world.output,
                                 type_of(asked) == TYPE_F32 ? "f32" : "f16", world.is_matrix ? "" : " --full-names",
                                 asked->prune ? " --prune" : "", asked->overwrite ? " --overwrite" : "", share);
        const int status = spawn(fault ? faulty_program : program, line, encoded);
        worst = MAX(worst, status);
    }
    return worst;
}

// Reading the store

typedef struct {
    mapping file;
    stored_array array;
    size_t rows;
} loaded;

static size_t row_bytes(void) { return values_bytes(world.type, ROW_VALUES); }

// A file that is absent has no rows.
static bool load(loaded *out, const char *path) {
    *out = (loaded){0};
    failure why;
    if (!mapping_open(&out->file, path, &why) || out->file.size == 0) return true;
    span rest = {out->file.bytes, out->file.size};
    if (!array_read(&out->array, &rest, path, world.type, &why) && !strstr(why.text, "no values"))
        return fail(&fault_found, "%s does not load: %s", path, why.text);
    out->rows = out->array.count / ROW_VALUES;
    return (out->array.count % ROW_VALUES == 0 && out->array.type == world.type) ||
           fail(&fault_found, "%s has other rows", path);
}

static void unload(loaded *self) {
    array_free(&self->array);
    mapping_close(&self->file);
}

// The version of the image whose result starts at that row.
static int version_at(const loaded *stored, size_t row, const source *image) {
    for (int version = 1; version <= image->versions_made; version++) {
        uint8_t pixels[3 * 2 * CELL * CELL];
        float wide[MOST_VALUES], expected[MOST_VALUES];
        paint(pixels, image, version);
        canvas_to_patches(wide, &(canvas){{pixels, pixels}, width_of(version), CELL});
        values_narrow(expected, world.type, wide, rows_of(version) * ROW_VALUES);
        if (row + rows_of(version) <= stored->rows &&
            !memcmp(stored->array.values + row * row_bytes(), expected, rows_of(version) * row_bytes()))
            return version;
    }
    return ABSENT;
}

typedef struct {
    int versions[SOURCES];
    int order[SOURCES], count;
    size_t first_rows[SOURCES];
} holdings;

// Tells each result by its values alone.
static bool read_matrix(holdings *found) {
    loaded stored;
    bool sound = load(&stored, world.output);
    for (size_t row = 0; sound && row < stored.rows;) {
        int number = 0;
        while (number < SOURCES && version_at(&stored, row, &world.sources[number]) == ABSENT) number++;
        sound = (number < SOURCES && !found->versions[number]) ||
                fail(&fault_found, "row %zu is no image's, or repeats one", row);
        if (!sound) break;
        found->versions[number] = version_at(&stored, row, &world.sources[number]);
        found->first_rows[found->count] = row;
        found->order[found->count++] = number;
        row += rows_of(found->versions[number]);
    }
    unload(&stored);
    return sound;
}

static bool read_folder(holdings *found) {
    bool sound = true;
    for (int number = 0; sound && number < SOURCES; number++) {
        char *path = format_text("%s/%s.npy", world.output, world.sources[number].path);
        loaded stored;
        sound = load(&stored, path);
        found->versions[number] = version_at(&stored, 0, &world.sources[number]);
        if (sound && stored.file.bytes && !found->versions[number])
            sound = fail(&fault_found, "%s is not its image's", path);
        unload(&stored);
        free(path);
    }
    return sound;
}

// Fails unless the store loads, and holds for each source what the model allows.
static bool read_store(holdings *found) {
    *found = (holdings){0};
    if (!(world.is_matrix ? read_matrix(found) : read_folder(found))) return false;
    for (int number = 0; number < SOURCES; number++) {
        const source *image = &world.sources[number];
        if (!(image->may_hold & bit(found->versions[number])))
            return fail(&fault_found, "%s has version %d, of the set %#llx", image->path, found->versions[number],
                        (unsigned long long)image->may_hold);
    }
    return true;
}

static bool file_holds(const char *ending, size_t offset, const void *bytes, size_t size) {
    char *path = JOIN_TEXTS(world.output, ending);
    mapping file;
    const bool holds = mapping_open(&file, path, &fault_found) && file.size == offset + size &&
                       !memcmp(file.bytes + offset, bytes, size);
    mapping_close(&file);
    free(path);
    return holds || fail(&fault_found, "%s%s does not match the rows", world.output, ending);
}

static bool check_side_files(const holdings *found) {
    char list[SOURCES * sizeof world.sources->path + 1], *end = list;
    index_row index[SOURCES];
    for (int i = 0; i < found->count; i++) {
        const int version = found->versions[found->order[i]];
        end = stpcpy(stpcpy(end, world.sources[found->order[i]].path), "\n");
        index[i] =
            (index_row){(int64_t)found->first_rows[i], (int64_t)rows_of(version), {1, 2, width_of(version) / PATCH}};
    }
    return file_holds(MATRIX_LIST, 0, list, end - list) &&
           file_holds(MATRIX_INDEX, NPY_HEADER_BYTES, index, found->count * sizeof *index);
}

// First the rows that the run did not name, as they were, and then its own.
static bool check_order(const holdings *found, const command *asked) {
    int expected[SOURCES], seen[SOURCES], named[SOURCES], expected_count = 0, seen_count = 0;
    for (int i = 0; i < world.order_count; i++) {
        const int number = world.order[i];
        if (found->versions[number] && !is_named(asked, number) && !world.sources[number].may_have_moved)
            expected[expected_count++] = number;
    }
    for (int i = 0, count = list_named(named, asked); i < count; i++)
        if (found->versions[named[i]]) expected[expected_count++] = named[i];
    for (int i = 0; i < found->count; i++)
        if (is_named(asked, found->order[i]) || !world.sources[found->order[i]].may_have_moved)
            seen[seen_count++] = found->order[i];
    return (seen_count == expected_count && !memcmp(seen, expected, seen_count * sizeof *seen)) ||
           fail(&fault_found, "the rows are out of order");
}

// The steps

static bool run_to_the_end(const command *asked) {
    int named[SOURCES], to_encode = 0, good = 0, encoded = 0;
    const int count = list_named(named, asked);
    for (int i = 0; i < count; i++) {
        const source *image = &world.sources[named[i]];
        good += is_good(image);
        to_encode += is_good(image) && (asked->overwrite || image->may_hold != bit(image->version));
    }
    const int status = run(asked, NULL, &encoded), expected = asked->typo || good < count ? 1 : count ? 0 : 2;
    if (status != expected) return fail(&fault_found, "the status is %d, not %d", status, expected);
    if (world.is_known && encoded != to_encode)
        return fail(&fault_found, "%d images were encoded, not %d", encoded, to_encode);

    const bool replaces_all = asked->changes_type && good;
    if (replaces_all) world.type = type_of(asked);
    bool any_stays = good;
    for (int i = 0; i < count; i++) any_stays |= !(world.sources[named[i]].may_hold & bit(ABSENT));
    for (int number = 0; number < SOURCES; number++) {
        source *image = &world.sources[number];
        if (is_named(asked, number) && is_good(image))
            image->may_hold = bit(image->version);
        else if (replaces_all)
            image->may_hold = bit(ABSENT);
        else if (count && asked->prune && !asked->typo && !asked->changes_type && !is_named(asked, number))
            // A matrix is not emptied by a run in which every input fails.
            image->may_hold = bit(ABSENT) | (world.is_matrix && !any_stays ? image->may_hold : 0);
    }
    holdings found;
    if (!read_store(&found)) return false;
    if (!(asked->changes_type ? good : any_stays) && !(count && !world.is_matrix && !asked->changes_type)) {
        for (int i = 0; i < count; i++) world.sources[named[i]].may_have_moved = true;
        world.is_known = false;
        return true;
    }
    if (world.is_matrix && (!check_side_files(&found) || !check_order(&found, asked))) return false;
    for (int number = 0; number < SOURCES; number++) {
        world.sources[number].may_hold = bit(found.versions[number]);
        world.sources[number].may_have_moved = false;
    }
    memcpy(world.order, found.order, sizeof world.order);
    world.order_count = found.count;
    world.is_known = true;
    return true;
}

static bool run_into_a_fault(const command *asked) {
    static const char *const faults[] = {"kill", "full", "power"};
    const int status = run(asked, faults[below(3)], &(int){0});
    if (status > 2 && status != KILLED) return fail(&fault_found, "the status is %d", status);
    world.is_known = false;
    for (int number = 0; number < SOURCES; number++) {
        source *image = &world.sources[number];
        image->may_have_moved |= is_named(asked, number);
        if (is_named(asked, number) && is_good(image)) image->may_hold |= bit(image->version);
        if (!is_named(asked, number) && asked->prune && !asked->typo) image->may_hold |= bit(ABSENT);
    }
    return asked->changes_type ? run_to_the_end(asked) : read_store(&(holdings){0});
}

static void tear(const char *path) {
    struct stat status;
    if (stat(path, &status) || status.st_size == 0) return;
    const int kind = below(3), start = kind == 0 ? 0 : below((int)status.st_size);
    const int length = kind == 2 ? 1 + below((int)status.st_size - start) : 0;
    const int descriptor = open(path, O_WRONLY);
    char *zeros = allocate(length + 1);
    if (kind == 2 ? pwrite(descriptor, zeros, length, start) < 0 : ftruncate(descriptor, start)) abort();
    futimens(descriptor, (struct timespec[]){status.st_atim, status.st_mtim});
    close(descriptor);
    free(zeros);
    fprintf(story, "%s %s from %d, %d bytes\n", kind == 2 ? "zero" : "cut", path, start, length);
}

// A run ends, its files turn out short or zeroed, and the same command is given again.
static bool tear_and_repair(void) {
    for (source *image = world.sources; image < world.sources + SOURCES; image++)
        if (image == world.sources ? !is_good(image) : image->version && image->is_spoilt) write_source(image, false);
    // In a folder, a result that loses its line and its source is no longer known to be glmvis's, and stays for good.
    const command all = {{0, 1, 2}, FOLDERS, .prune = !world.is_matrix, .shards = world.is_matrix ? 0 : below(3)};
    if (!run_to_the_end(&all)) return false;
    usleep(10000); // past the tick of the clock that files get their times from
    glob_t files;
    glob(world.is_matrix ? "all.*" : "out/{*.jsonl,*/*}", GLOB_BRACE, NULL, &files);
    const char *one = files.gl_pathv[below((int)files.gl_pathc)];
    const bool loses_rows = !strcmp(one, world.output);
    tear(one);
    for (size_t i = 0; !world.is_matrix && i < files.gl_pathc; i++)
        if (!below(3)) tear(files.gl_pathv[i]);
    globfree(&files);
    for (int number = 0; loses_rows && number < SOURCES; number++) world.sources[number].may_hold |= bit(ABSENT);
    world.is_known = false;
    return run_to_the_end(&all);
}

static bool take_step(void) {
    for (int edits = below(4); edits > 0; edits--) {
        source *image = &world.sources[below(SOURCES)];
        if (below(4) && image->versions_made < MOST_VERSIONS / 2)
            write_source(image, !below(6));
        else
            delete_source(image);
    }
    command asked = random_command();
    // With no result yet, there are no settings to change.
    for (int number = 0; number < SOURCES && world.is_known && asked.overwrite; number++)
        asked.changes_type |= !(world.sources[number].may_hold & bit(ABSENT)) && !below(4);
    const int kind = below(10);
    return kind < 5 ? run_to_the_end(&asked) : kind < 9 ? run_into_a_fault(&asked) : tear_and_repair();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    return place->level ? remove(path) : 0;
}

static bool live_history(const char *output, long seed) {
    srandom(seed + 1);
    memset(&world, 0, sizeof world);
    world.output = output;
    world.is_matrix = strchr(output, '.');
    world.is_known = true;
    for (int number = 0; number < SOURCES; number++) {
        source *image = &world.sources[number];
        mkdir((char[]){(char)('a' + number / NAMES), '\0'}, 0700);
        snprintf(image->path, sizeof image->path, "%c/%d.ppm", 'a' + number / NAMES, number % NAMES);
        image->may_hold = bit(ABSENT);
        if (below(2)) write_source(image, false);
    }
    for (int i = 0; i < STEPS_A_HISTORY; i++)
        if (!take_step()) return false;
    return true;
}

static long setting(const char *name, long usual) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : usual;
}

// The histories take the outputs in turn.
static void live_histories(const char *const *outputs, int output_count) {
    char own[PATH_MAX] = "", work[] = "/dev/shm/glmvis-histories-XXXXXX";
    CHECK(realpath("/proc/self/exe", own) && mkdtemp(work) && chdir(work) == 0, "there is no place to work: %m");
    snprintf(program, sizeof program, "%.*s../glmvis", (int)(basename(own) - own), own);
    snprintf(faulty_program, sizeof faulty_program, "%.*stools/faulty", (int)(basename(own) - own), own);
    const long first = setting("FIRST_HISTORY", 0), end = first + setting("HISTORIES", USUAL_HISTORIES);
    long seed = first;
    for (bool held = true; held && seed < end; seed += held) {
        char *text;
        story = open_memstream(&text, &(size_t){0});
        held = live_history(outputs[seed % output_count], seed);
        fclose(story);
        if (!held) fputs(text, stdout);
        free(text);
        nftw(work, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
    rmdir(work);
    CHECK(seed == end, "history %ld: %s", seed, fault_found.text);
}

TEST(a_folder_follows_its_model) { live_histories((const char *[]){"out"}, 1); }

TEST(a_matrix_follows_its_model) {
    live_histories((const char *[]){"all.npy", "all.safetensors", "all.npy", "all.raw"}, 4);
}
