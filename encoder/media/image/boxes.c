// Walks the boxes of ISO/IEC 14496-12, and the item properties of 23008-12.
#include "encoder/media/image/boxes.h"

#include "encoder/media/image/orientation.h"

static uint64_t number(span all, size_t offset, size_t size) {
    return size == 8 ? (uint64_t)span_big(all, offset, 4) << 32 | span_big(all, offset + 4, 4)
                     : span_big(all, offset, size);
}

// Takes a number off `rest`.
static uint64_t take(span *rest, size_t size) {
    const uint64_t value = number(*rest, 0, size);
    *rest = span_from(*rest, size);
    return value;
}

// A box starts with its size and its type, 4 bytes each.
static uint64_t box_size(span box) {
    const uint64_t size = span_big(box, 0, 4);
    if (size == 1) return number(box, 8, 8);
    return size ? size : box.size;
}

static span next_box(span box) { return span_from(box, box_size(box) < 8 ? box.size : box_size(box)); }

static span find_content(span boxes, const char *type) {
    while (boxes.size && !span_matches(boxes, 4, type, 4)) boxes = next_box(boxes);
    return span_from(span_part(boxes, 0, box_size(boxes)), span_big(boxes, 0, 4) == 1 ? 16 : 8);
}

static span find_meta(span file) { return span_from(find_content(file, "meta"), 4); }

// Phones append data of their own, which is no box, so only known types count.
bool boxes_are_cut(span file) {
    for (span box = file; box.size; box = next_box(box))
        if (box_size(box) > box.size)
            return SPAN_HAS(box, 4, "mdat") || SPAN_HAS(box, 4, "meta") || SPAN_HAS(box, 4, "moov");
    return false;
}

// The four letters of an item's type, and what follows them.
static span item_type(span meta, uint64_t item) {
    const span list = find_content(meta, "iinf");
    for (span entry = span_from(list, span_big(list, 0, 1) ? 8 : 6); entry.size; entry = next_box(entry)) {
        const size_t id_bytes = span_big(entry, 8, 1) == 3 ? 4 : 2;
        if (span_big(entry, 12, id_bytes) == item) return span_from(entry, 14 + id_bytes);
    }
    return (span){0};
}

// HEVC escapes every run of zeros, and AV1 ends its data with a set bit. Their decoders go on regardless.
static bool has_hole(span type, span data) {
    static const char zeros[128]; // longer than any padding that an encoder might leave
    if (data.size < sizeof zeros) return false;
    if (SPAN_HAS(type, 0, "hvc1")) return memmem(data.data, data.size, zeros, sizeof zeros) != NULL;
    return SPAN_HAS(type, 0, "av01") && span_matches(data, data.size - sizeof zeros, zeros, sizeof zeros);
}

bool boxes_have_hole(span file) {
    const span meta = find_meta(file);
    span rest = find_content(meta, "iloc");
    const size_t version = take(&rest, 4) >> 24, widths = take(&rest, 2), id_bytes = version < 2 ? 2 : 4;
    const size_t offset_bytes = widths >> 12, length_bytes = widths >> 8 & 15, base_bytes = widths >> 4 & 15;
    for (uint64_t items = take(&rest, id_bytes); items && rest.size && length_bytes; items--) {
        const span type = item_type(meta, take(&rest, id_bytes));
        const bool in_file = version == 0 || take(&rest, 2) == 0;
        take(&rest, 2);
        const uint64_t base = take(&rest, base_bytes);
        span last_extent = {0};
        for (uint64_t extents = take(&rest, 2); extents && rest.size; extents--) {
            if (version) take(&rest, widths & 15);
            const uint64_t offset = base + take(&rest, offset_bytes);
            last_extent = span_part(file, offset, take(&rest, length_bytes));
        }
        if (in_file && has_hole(type, last_extent)) return true;
    }
    return false;
}

static int apply_property(int orientation, span property) {
    static const uint8_t turned_left[9] = {0, 8, 5, 6, 7, 4, 1, 2, 3};
    static const uint8_t mirrored[2][9] = {{0, 4, 3, 2, 1, 8, 7, 6, 5},  // top for bottom
                                           {0, 2, 1, 4, 3, 6, 5, 8, 7}}; // left for right
    const uint32_t value = span_big(property, 8, 1);
    if (SPAN_HAS(property, 4, "clap")) return CROPPED;
    if (SPAN_HAS(property, 4, "imir")) return mirrored[value & 1][orientation];
    for (uint32_t turn = 0; SPAN_HAS(property, 4, "irot") && turn < (value & 3); turn++)
        orientation = turned_left[orientation];
    return orientation;
}

// An entry is an item's number, a count, and that many places in `properties`, from 1 and under a flag.
typedef struct {
    span properties, entries;
    size_t id_bytes, link_bytes;
} associations;

static associations find_associations(span file) {
    const span group = find_content(find_meta(file), "iprp"), links = find_content(group, "ipma");
    return (associations){find_content(group, "ipco"), span_from(links, 8), span_big(links, 0, 1) ? 4 : 2,
                          span_big(links, 3, 1) & 1 ? 2 : 1};
}

static void next_entry(associations *rest) {
    const size_t links = span_big(rest->entries, rest->id_bytes, 1);
    rest->entries = span_from(rest->entries, rest->id_bytes + 1 + links * rest->link_bytes);
}

static int orientation_of_entry(const associations *at) {
    int orientation = UPRIGHT;
    for (size_t i = 0; i < span_big(at->entries, at->id_bytes, 1); i++) {
        const uint32_t link = span_big(at->entries, at->id_bytes + 1 + i * at->link_bytes, at->link_bytes);
        const uint32_t place = link % (1u << (8 * at->link_bytes - 1));
        span property = at->properties;
        for (uint32_t skipped = 1; skipped < place && property.size; skipped++) property = next_box(property);
        if (place) orientation = apply_property(orientation, property);
    }
    return orientation;
}

int boxes_orientation(span file) {
    const span primary_box = find_content(find_meta(file), "pitm");
    const uint32_t primary = span_big(primary_box, 4, span_big(primary_box, 0, 1) ? 4 : 2);
    associations rest = find_associations(file);
    while (rest.entries.size && span_big(rest.entries, 0, rest.id_bytes) != primary) next_entry(&rest);
    return orientation_of_entry(&rest);
}

bool boxes_crop_spares_alpha(span file) {
    associations rest = find_associations(file);
    const span auxiliary = find_content(rest.properties, "auxC");
    if (!SPAN_HAS(auxiliary, 4, "urn:mpeg:mpegB:cicp:systems:auxiliary:alpha") || boxes_orientation(file) != CROPPED)
        return false;
    int cropped = 0;
    for (; rest.entries.size; next_entry(&rest)) cropped += orientation_of_entry(&rest) == CROPPED;
    return cropped == 1;
}

void boxes_clear_rotations(uint8_t *file, size_t size) {
    const span properties = find_content(find_content(find_meta((span){file, size}), "iprp"), "ipco");
    for (span box = properties; box.size > 8; box = next_box(box))
        if (SPAN_HAS(box, 4, "irot")) file[box.data - file + 8] = 0;
}
