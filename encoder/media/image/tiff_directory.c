#include "encoder/media/image/tiff_directory.h"

#include "encoder/media/growing.h"

#include <math.h>
#include <sys/param.h>

enum {
    TAG_SUBFILE_TYPE = 254,
    TAG_OLD_SUBFILE_TYPE = 255,
    TAG_WIDTH = 256,
    TAG_HEIGHT = 257,
    TAG_STRIP_OFFSETS = 273,
    TAG_STRIP_BYTES = 279,
    TAG_PAGE_NUMBER = 297,
    TAG_TILE_OFFSETS = 324,
    TAG_TILE_BYTES = 325,
    TAG_SUBDIRECTORIES = 330,
    TAG_DNG_VERSION = 50706,
};
enum { REDUCED = 1, PAGE = 2, MASK = 4, OLD_REDUCED = 2 };
enum { TYPE_SHORT = 3, TYPE_LONG = 4, TYPE_LONG8 = 16 };
enum { MAX_ENTRIES = 4096 }; // as in libtiff

static bool is_big_tiff(span file) { return SPAN_HAS(file, 0, "II+\0") || SPAN_HAS(file, 0, "MM\0+"); }

bool tiff_has_signature(span file) {
    return SPAN_HAS(file, 0, "II*\0") || SPAN_HAS(file, 0, "MM\0*") || is_big_tiff(file);
}

uint64_t tiff_first_directory(span file) {
    const size_t bytes = is_big_tiff(file) ? 8 : 4;
    return tiff_has_signature(file) ? span_number(file, bytes, bytes, *file.data == 'M') : 0;
}

// An entry has a tag and a type of 2 bytes each, a count, and its values or their offset.
static size_t entry_bytes(const tiff_directory *self) { return 4 + 2 * self->offset_bytes; }

bool tiff_directory_at(tiff_directory *out, span file, uint64_t offset) {
    if (!offset || offset >= file.size) return false;
    *out = (tiff_directory){.file = file, .big_endian = *file.data == 'M', .offset_bytes = is_big_tiff(file) ? 8 : 4};
    const size_t count_bytes = is_big_tiff(file) ? 8 : 2;
    const uint64_t count = span_number(file, offset, count_bytes, out->big_endian);
    const size_t size = MIN(count, MAX_ENTRIES) * entry_bytes(out), link = offset + count_bytes + size;
    out->entries = span_part(file, offset + count_bytes, size);
    out->next = span_number(file, link, out->offset_bytes, out->big_endian);
    out->is_cut = link + out->offset_bytes > file.size;
    return true;
}

typedef struct {
    uint32_t tag, type;
    uint64_t count;
    size_t value_bytes;
    span values;
} field;

static field field_at(const tiff_directory *self, size_t index) {
    static const uint8_t sizes[] = {1, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 1, 1, 8, 8, 8};
    const span entry = span_part(self->entries, index * entry_bytes(self), entry_bytes(self));
    const size_t bytes = self->offset_bytes;
    field out = {.tag = span_number(entry, 0, 2, self->big_endian),
                 .type = span_number(entry, 2, 2, self->big_endian),
                 .count = MIN(span_number(entry, 4, bytes, self->big_endian), UINT32_MAX)};
    out.value_bytes = out.type < sizeof sizes ? sizes[out.type] : 1;
    const size_t size = out.count * out.value_bytes;
    out.values = size <= bytes ? span_part(entry, 4 + bytes, size)
                               : span_part(self->file, span_number(entry, 4 + bytes, bytes, self->big_endian), size);
    return out;
}

static size_t count_fields(const tiff_directory *self) { return self->entries.size / entry_bytes(self); }

// With a count of 0 if there is none.
static field find_field(const tiff_directory *self, uint32_t tag) {
    for (size_t i = 0; i < count_fields(self); i++)
        if (span_number(self->entries, i * entry_bytes(self), 2, self->big_endian) == tag) return field_at(self, i);
    return (field){.value_bytes = 1};
}

static uint64_t value_at(const tiff_directory *self, const field *in, size_t index) {
    return span_number(in->values, index * in->value_bytes, in->value_bytes, self->big_endian);
}

int64_t tiff_number(const tiff_directory *self, uint32_t tag, int64_t fallback) {
    const field found = find_field(self, tag);
    const bool is_number = found.type == TYPE_SHORT || found.type == TYPE_LONG || found.type == TYPE_LONG8;
    return is_number && found.count == 1 ? (int64_t)MIN(value_at(self, &found, 0), UINT32_MAX) : fallback;
}

// Where the last strip or tile ends.
static uint64_t find_pixels_end(const tiff_directory *self) {
    const bool tiled = find_field(self, TAG_TILE_OFFSETS).count;
    const field offsets = find_field(self, tiled ? TAG_TILE_OFFSETS : TAG_STRIP_OFFSETS);
    const field sizes = find_field(self, tiled ? TAG_TILE_BYTES : TAG_STRIP_BYTES);
    uint64_t end = 0;
    for (size_t i = 0; i < offsets.values.size / offsets.value_bytes; i++)
        end = MAX(end, value_at(self, &offsets, i) + value_at(self, &sizes, i));
    return end;
}

bool tiff_has_all_pixels(span file, uint64_t directory) {
    // Depth, blocks, ranges, palette, kinds of sample, JPEG's tables and YCbCr's.
    static const uint16_t needed[] = {258, 273, 279, 280, 281, 320, 324, 325, 338, 339, 340, 341, 347, 529, 532};
    tiff_directory self;
    if (!tiff_directory_at(&self, file, directory) || self.is_cut || !self.entries.size) return false;
    for (size_t i = 0; i < sizeof needed / sizeof needed[0]; i++) {
        const field next = find_field(&self, needed[i]);
        if (next.values.size < next.count * next.value_bytes) return false;
    }
    return find_pixels_end(&self) <= file.size;
}

// Slide scanners write a tiled picture, and then smaller copies of it that are not marked as such.
static bool is_level_of(const tiff_directory *self, const tiff_directory *page) {
    if (!find_field(page, TAG_TILE_OFFSETS).count || find_field(self, TAG_PAGE_NUMBER).count ||
        tiff_number(self, TAG_SUBFILE_TYPE, 0) & PAGE)
        return false;
    const double across = (double)tiff_number(self, TAG_WIDTH, 0), down = (double)tiff_number(self, TAG_HEIGHT, 0);
    const double width = (double)tiff_number(page, TAG_WIDTH, 1), height = (double)tiff_number(page, TAG_HEIGHT, 1);
    return 2 * (across - 1) <= width && fabs(across * height - down * width) <= width + height;
}

static bool is_reduced(const tiff_directory *self) {
    return tiff_number(self, TAG_SUBFILE_TYPE, 0) & REDUCED ||
           tiff_number(self, TAG_OLD_SUBFILE_TYPE, 0) == OLD_REDUCED;
}

// A directory without a size, as of an EXIF thumbnail, is no picture at all.
static bool is_page(const tiff_directory *self, const tiff_directory *last_page) {
    return find_field(self, TAG_WIDTH).count && !is_reduced(self) && !(tiff_number(self, TAG_SUBFILE_TYPE, 0) & MASK) &&
           !(last_page && is_level_of(self, last_page));
}

// A camera's file keeps previews in its chain of directories, and its sensor's data beside them.
static bool is_camera_raw(const tiff_directory *first) {
    return SPAN_HAS(first->file, 8, "CR\2") || find_field(first, TAG_DNG_VERSION).count ||
           (is_reduced(first) && find_field(first, TAG_SUBDIRECTORIES).count);
}

// The chain of directories, to its end, a loop or a cut. A link that is far beyond any likely cut is only garbage.
static bool follow_chain(tiff_pages *chain, span file, failure *why) {
    uint64_t furthest = 0;
    *chain = (tiff_pages){0};
    for (uint64_t offset = tiff_first_directory(file); offset && (!chain->count || offset / 256 < file.size);) {
        for (size_t i = 0; offset <= furthest && i < chain->count; i++)
            if (chain->directories[i] == offset) return true;
        if (chain->count == MAX_PAGES) return fail(why, "the TIFF is past the limit of %d pages; split it", MAX_PAGES);
        if (!APPEND(&chain->directories, &chain->count, &offset, why)) return false;
        furthest = MAX(furthest, offset);
        tiff_directory next;
        offset = tiff_directory_at(&next, file, offset) ? next.next : 0;
    }
    return true;
}

bool tiff_find_pages(tiff_pages *out, span file, failure *why) {
    if (!follow_chain(out, file, why)) return false;
    const size_t links = out->count;
    tiff_directory next, last_page;
    bool has_page = false;
    out->count = 0;
    for (size_t i = 0; i < links; i++) {
        const uint64_t offset = out->directories[i];
        const bool is_lost = !tiff_directory_at(&next, file, offset) || next.is_cut || !next.entries.size;
        if (i == 0 && !is_lost && is_camera_raw(&next)) return true;
        if (!is_lost && !is_page(&next, has_page ? &last_page : NULL)) continue;
        out->directories[out->count++] = offset;
        has_page = !is_lost;
        if (has_page) last_page = next;
    }
    if (!out->count && links > 1) out->count = 1; // ImageMagick marks every level of a pyramid as reduced
    return true;
}

span tiff_after_end(span file) {
    tiff_pages chain;
    failure ignored;
    follow_chain(&chain, file, &ignored);
    uint64_t end = 8;
    tiff_directory next;
    for (size_t i = 0; i < chain.count && tiff_directory_at(&next, file, chain.directories[i]); i++) {
        end = MAX(end, next.entries.data - file.data + next.entries.size + next.offset_bytes);
        for (size_t j = 0; j < count_fields(&next); j++) {
            const span values = field_at(&next, j).values;
            end = MAX(end, values.data - file.data + values.size);
        }
        if (i == 0 || i + 1 == chain.count) end = MAX(end, find_pixels_end(&next));
    }
    free(chain.directories);
    return span_from(file, end);
}
