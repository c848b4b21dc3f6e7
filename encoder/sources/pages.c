#include "encoder/sources/pages.h"

#include "base/allocate.h"
#include "encoder/media/image/tiff_directory.h"

#include <xxhash.h>

static bool is_cut_tiff(span file) {
    tiff_pages pages;
    const bool is_cut = tiff_find_pages(&pages, file, &(failure){0}) && pages.count &&
                        !tiff_has_all_pixels(file, pages.directories[pages.count - 1]);
    free(pages.directories);
    return is_cut;
}

// A TIFF is mapped, so that only its directories are read.
static bool find_pages(input *self, file_kind kind, const page_ranges *wanted, failure *why) {
    contents mapped = {0};
    media_file file = file_of_bytes(self->file.bytes, self->file.size);
    bool found = true;
    if (!self->file.bytes) {
        input_stamp(self);
        found = kind == FILE_PDF ? file_open(&file, self->path, why) : contents_map(&mapped, self->path, why);
        if (mapped.bytes) file = file_of_bytes(mapped.bytes, mapped.size);
    }
    found = found && document_find_pages(&self->pages, &file, wanted, why);
    self->hides_more = (!found && !self->pages.total) || (kind == FILE_TIFF && is_cut_tiff(file.bytes));
    file_close(&file);
    contents_free(&mapped);
    return found;
}

void input_take_kind(input *self, file_kind kind, const page_ranges *wanted) {
    self->is_video = kind == FILE_VIDEO;
    if (self->is_video && self->kind == INPUT_IMAGE) self->kind = INPUT_VIDEO;
    self->hides_more = kind == FILE_UNKNOWN && kind_may_hold_several(kind_by_name(self->path));
    if (kind != FILE_PDF && kind != FILE_TIFF) return;
    failure why;
    if (!find_pages(self, kind, wanted, &why))
        input_fail(self, why.text);
    else if (self->pages.count)
        self->kind = INPUT_DOCUMENT;
}

input input_of_page(input *document, size_t index) {
    const page_place *place = &document->pages.places[index];
    const bool is_in_memory = document->file.bytes;
    const uint64_t whole = is_in_memory ? input_checksum(document) : 0;
    return (input){
        .kind = document->archive    ? INPUT_MEMBER
                : document->is_piped ? INPUT_STREAM
                                     : INPUT_PAGE,
        .path = format_text("%s/%d", document->path, place->number),
        .name = format_text("%s/%d", document->name, place->number),
        .archive = copy_text(document->archive ? document->archive : document->path),
        .within = {.index = document->within.index, .archive_bytes = document->within.archive_bytes},
        .page = *place,
        .is_piped = document->is_piped,
        .request = document->request,
        .file = is_in_memory ? contents_share(&document->file, document->pages.count) : (contents){0},
        .seen = document->seen,
        .listed = document->seen,
        .checksum = whole ? XXH3_64bits_withSeed(&whole, sizeof whole, place->number) : 0,
    };
}
