// Walks the boxes of ISO/IEC 14496-12, and the item properties of 23008-12.
#include "encoder/media/image/boxes.h"

#include "encoder/media/image/orientation.h"

#include <ctype.h>
#include <stddef.h>

// Takes a number off `rest`.
static uint64_t take(span *rest, size_t size) {
    const uint64_t value = span_number(*rest, 0, size, true);
    *rest = span_from(*rest, size);
    return value;
}

// A box starts with its size and its type, 4 bytes each.
uint64_t box_stated_size(span box) {
    return span_big(box, 0, 4) == 1 ? span_number(box, 8, 8, true) : span_big(box, 0, 4);
}

static uint64_t box_size(span box) { return span_big(box, 0, 4) ? box_stated_size(box) : box.size; }

span box_next(span box) { return span_from(box, box_size(box) < 8 ? box.size : box_size(box)); }

span box_content(span boxes, const char *type) {
    while (boxes.size && !span_matches(boxes, 4, type, 4)) boxes = box_next(boxes);
    return span_from(span_part(boxes, 0, box_size(boxes)), span_big(boxes, 0, 4) == 1 ? 16 : 8);
}

static span find_meta(span file) { return span_from(box_content(file, "meta"), 4); }

static bool is_box(span box) {
    for (size_t i = 4; i < 8; i++)
        if (!isprint((int)span_big(box, i, 1))) return false;
    return box_size(box) >= 8 && box_size(box) <= box.size;
}

span boxes_after_end(span file) {
    span rest = box_next(file);
    while (is_box(rest) && !span_matches(rest, 4, (const char *)file.data + 4, 4)) rest = box_next(rest);
    return rest;
}

static span first_item(span meta) {
    const span list = box_content(meta, "iinf");
    return span_from(list, span_big(list, 0, 1) ? 8 : 6);
}

static size_t item_id_bytes(span entry) { return span_big(entry, 8, 1) == 3 ? 4 : 2; }
static uint32_t item_id(span entry) { return span_big(entry, 12, item_id_bytes(entry)); }
static span type_of(span entry) { return span_from(entry, 14 + item_id_bytes(entry)); }

// The four letters of an item's type, and what follows them.
static span item_type(span meta, uint64_t item) {
    for (span entry = first_item(meta); entry.size; entry = box_next(entry))
        if (item_id(entry) == item) return type_of(entry);
    return (span){0};
}

// The tone map derives an HDR version from the primary image and a gain map.
static bool is_metadata(span type) {
    return SPAN_HAS(type, 0, "Exif") || SPAN_HAS(type, 0, "mime") || SPAN_HAS(type, 0, "uri ") ||
           SPAN_HAS(type, 0, "tmap");
}

static void put_number(uint8_t *out, size_t size, size_t value) {
    for (size_t i = 0; i < size; i++) out[i] = value >> 8 * (size - 1 - i);
}

// A reference has a box's header, the item that it is from, a count, and that many items. Copies one to `out`, which
// lies no later, without the metadata. Returns the size of the copy: 0 if nothing is left of it.
static size_t copy_reference(uint8_t *out, span reference, size_t id_bytes, span meta) {
    const size_t head = 8 + id_bytes + 2;
    if (reference.size < head || is_metadata(item_type(meta, span_big(reference, 8, id_bytes)))) return 0;
    memmove(out, reference.data, head);
    size_t size = head;
    for (span to = span_from(reference, head); to.size >= id_bytes; to = span_from(to, id_bytes)) {
        if (is_metadata(item_type(meta, span_big(to, 0, id_bytes)))) continue;
        memmove(out + size, to.data, id_bytes);
        size += id_bytes;
    }
    put_number(out, 4, size);
    put_number(out + head - 2, 2, (size - head) / id_bytes);
    return size > head ? size : 0;
}

// Ends the box that has `content` at `end`. What it loses becomes a free box, so that nothing else moves.
static void shorten_box(uint8_t *file, span content, uint8_t *end) {
    uint8_t *header = file + (content.data - file) - 8;
    const ptrdiff_t lost = content.data + content.size - end;
    if (lost < 8) return;
    put_number(header, 4, end - header);
    put_number(end, 4, lost);
    memcpy(end + 4, "free", 4);
}

static void remove_references(uint8_t *file, span meta) {
    const span list = box_content(meta, "iref");
    if (list.size < 4) return;
    uint8_t *out = file + (list.data - file) + 4;
    for (span box = span_from(list, 4), next; box.size; box = next) {
        next = box_next(box);
        out += copy_reference(out, span_part(box, 0, box.size - next.size), list.data[0] ? 4 : 2, meta);
    }
    shorten_box(file, list, out);
}

static void remove_items(uint8_t *file, span meta) {
    const span list = box_content(meta, "iinf"), first = first_item(meta);
    if (!first.size) return;
    uint8_t *out = file + (first.data - file);
    size_t count = 0;
    for (span entry = first, next; entry.size; entry = next) {
        next = box_next(entry);
        if (is_metadata(type_of(entry))) continue;
        out = (uint8_t *)memmove(out, entry.data, entry.size - next.size) + (entry.size - next.size);
        count++;
    }
    put_number(file + (list.data - file) + 4, first.data - list.data - 4, count);
    shorten_box(file, list, out);
}

void boxes_remove_metadata(uint8_t *file, size_t size) {
    remove_references(file, find_meta((span){file, size}));
    remove_items(file, find_meta((span){file, size}));
}

// HEVC escapes every run of zeros, and AV1 ends its data with a set bit. Their decoders go on regardless.
static bool has_hole(span type, span data, uint64_t stated_size) {
    (void)stated_size;
    static const char zeros[128]; // longer than any padding that an encoder might leave
    if (data.size < sizeof zeros) return false;
    if (SPAN_HAS(type, 0, "hvc1")) return memmem(data.data, data.size, zeros, sizeof zeros) != NULL;
    return SPAN_HAS(type, 0, "av01") && span_matches(data, data.size - sizeof zeros, zeros, sizeof zeros);
}

static bool is_cut(span type, span data, uint64_t stated_size) { return !is_metadata(type) && data.size < stated_size; }

// Whether the last extent of any item has this fault.
static bool any_item(span file, bool (*has_fault)(span type, span data, uint64_t stated_size)) {
    const span meta = find_meta(file);
    span rest = box_content(meta, "iloc");
    const size_t version = take(&rest, 4) >> 24, widths = take(&rest, 2), id_bytes = version < 2 ? 2 : 4;
    const size_t offset_bytes = widths >> 12, length_bytes = widths >> 8 & 15, base_bytes = widths >> 4 & 15;
    for (uint64_t items = take(&rest, id_bytes); items && rest.size && length_bytes; items--) {
        const span type = item_type(meta, take(&rest, id_bytes));
        const bool in_file = version == 0 || take(&rest, 2) == 0;
        take(&rest, 2);
        const uint64_t base = take(&rest, base_bytes);
        uint64_t offset = 0, size = 0;
        for (uint64_t extents = take(&rest, 2); extents && rest.size; extents--) {
            if (version) take(&rest, widths & 15);
            offset = base + take(&rest, offset_bytes);
            size = take(&rest, length_bytes);
        }
        if (in_file && has_fault(type, span_part(file, offset, size), size)) return true;
    }
    return false;
}

bool boxes_have_hole(span file) { return any_item(file, has_hole); }

// Phones append data of their own, which is no box, so only known types count.
bool boxes_are_cut(span file) {
    const bool is_sequence = box_content(file, "moov").size;
    for (span box = file; box.size; box = box_next(box))
        if (box_size(box) > box.size &&
            (SPAN_HAS(box, 4, "meta") || SPAN_HAS(box, 4, "moov") || (is_sequence && SPAN_HAS(box, 4, "mdat"))))
            return true;
    return any_item(file, is_cut);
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
    const span group = box_content(find_meta(file), "iprp"), links = box_content(group, "ipma");
    return (associations){box_content(group, "ipco"), span_from(links, 8), span_big(links, 0, 1) ? 4 : 2,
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
        for (uint32_t skipped = 1; skipped < place && property.size; skipped++) property = box_next(property);
        if (place) orientation = apply_property(orientation, property);
    }
    return orientation;
}

int boxes_orientation(span file) {
    const span primary_box = box_content(find_meta(file), "pitm");
    const uint32_t primary = span_big(primary_box, 4, span_big(primary_box, 0, 1) ? 4 : 2);
    associations rest = find_associations(file);
    while (rest.entries.size && span_big(rest.entries, 0, rest.id_bytes) != primary) next_entry(&rest);
    return orientation_of_entry(&rest);
}

bool boxes_crop_spares_alpha(span file) {
    associations rest = find_associations(file);
    const span auxiliary = box_content(rest.properties, "auxC");
    if (!SPAN_HAS(auxiliary, 4, "urn:mpeg:mpegB:cicp:systems:auxiliary:alpha") || boxes_orientation(file) != CROPPED)
        return false;
    int cropped = 0;
    for (; rest.entries.size; next_entry(&rest)) cropped += orientation_of_entry(&rest) == CROPPED;
    return cropped == 1;
}

void boxes_clear_rotations(uint8_t *file, size_t size) {
    const span properties = box_content(box_content(find_meta((span){file, size}), "iprp"), "ipco");
    for (span box = properties; box.size > 8; box = box_next(box))
        if (SPAN_HAS(box, 4, "irot")) file[box.data - file + 8] = 0;
}
