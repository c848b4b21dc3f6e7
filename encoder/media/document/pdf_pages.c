// A PDF's pages and their sizes, from pdfinfo.
#include "encoder/media/document/pdf.h"
#include "encoder/media/growing.h"
#include "encoder/media/image/tiff_directory.h"
#include "encoder/media/program.h"

#include <math.h>
#include <sys/param.h>

enum { MAX_SECONDS = 60 };
enum { STEP = 1 << 14, OVERLAP = 16 }; // of a search through the file

// poppler pieces together what is left of a cut file, and renders the rest as blank. A whole one ends by saying where
// its index is, and no object follows that; other things may, such as a server's footer.
bool pdf_is_cut(const media_file *file) {
    enum { MAX_TRAILING_BYTES = 1 << 20 };
    uint8_t bytes[STEP + OVERLAP];
    for (size_t end = file->size; end > 0 && file->size - end < MAX_TRAILING_BYTES; end -= MIN(end, STEP)) {
        span last = file_peek(file, bytes, end - MIN(end, STEP), MIN(end, STEP) + OVERLAP);
        for (span next; (next = SPAN_FIND(span_from(last, 1), "startxref")).size;) last = next;
        if (SPAN_FIND(last, " obj").size || SPAN_FIND(last, "endobj").size) return true;
        if (SPAN_HAS(last, 0, "startxref")) return false;
    }
    return true;
}

// poppler would show only one of them.
static bool is_joined(const media_file *file) {
    uint8_t bytes[STEP + OVERLAP];
    for (size_t offset = 0; offset < file->size; offset += STEP) {
        for (span rest = file_peek(file, bytes, offset, sizeof bytes); (rest = SPAN_FIND(rest, "%%EOF")).size;) {
            rest = span_from(rest, strlen("%%EOF"));
            while (SPAN_HAS(rest, 0, "\r") || SPAN_HAS(rest, 0, "\n")) rest = span_from(rest, 1);
            if (SPAN_HAS(rest, 0, "%PDF-")) return true;
        }
    }
    return false;
}

// "Page    7 size: 612 x 792 pts", and then "Page    7 rot:  90".
static bool read_page_line(page_list *out, const char *line, const page_ranges *wanted, failure *why) {
    const char *size = strstr(line, " size:"), *turn = strstr(line, " rot:");
    double number, sides[2], degrees;
    if (!read_numbers(&number, 1, line, "Page ") || !(number >= 1 && number <= out->total)) return true;
    page_place *last = out->count ? &out->places[out->count - 1] : NULL;
    if (turn && last && last->number == number && read_numbers(&degrees, 1, turn, " rot:") && fmod(degrees, 180) == 90)
        *last = (page_place){last->number, 0, last->height, last->width};
    if (!size || (last && last->number >= number) || !page_ranges_include(wanted, (int)number)) return true;
    if (!read_numbers(sides, 2, size, " size:")) sides[0] = sides[1] = 0;
    return APPEND(&out->places, &out->count, &((page_place){(int)number, 0, sides[0], sides[1]}), why);
}

// The document's title and the like come first, and may hold lines that look like any of these.
bool pdf_read_info(page_list *out, FILE *lines, const page_ranges *wanted, failure *why) {
    for (char line[256]; fgets(line, sizeof line, lines);) {
        double total;
        if (read_numbers(&total, 1, line, "Pages:")) {
            out->total = (int)fmin(fmax(total, 0), MAX_PAGES + 1);
            out->count = 0;
        } else if (!read_page_line(out, line, wanted, why)) {
            return false;
        }
    }
    return out->total <= MAX_PAGES || fail(why, "the PDF is past the limit of %d pages; split it", MAX_PAGES);
}

static bool explain_refusal(FILE *messages, int *total, failure *why) {
    char line[256], first[256] = "it has no pages";
    for (int count = 0; fgets(line, sizeof line, messages); count++) {
        if (strstr(line, "Incorrect password") || strstr(line, "security handler"))
            return fail(why, "the PDF is encrypted; remove its password, as with `qpdf --decrypt --password=...`");
        const char *range = strstr(line, "can not be after the last page (");
        if (range) *total = (int)strtol(strchr(range, '(') + 1, NULL, 10);
        if (range && *total > 0) return true;
        if (count == 0) snprintf(first, sizeof first, "%.*s", (int)strcspn(line, "\n"), line);
    }
    return fail(why, "the PDF is damaged (%s); copy or download it again", first);
}

bool pdf_find_pages(page_list *out, media_file *file, const page_ranges *wanted, failure *why) {
    if (pdf_is_cut(file)) return fail(why, "the PDF is cut short; copy or download it again");
    if (is_joined(file)) return fail(why, "the file holds several PDFs, one after another; give them one by one");
    int bounds[2];
    char first[16], last[16];
    page_ranges_bounds(wanted, &bounds[0], &bounds[1]);
    snprintf(first, sizeof first, "%d", bounds[0]);
    snprintf(last, sizeof last, "%d", MIN(bounds[1], MAX(bounds[0], MAX_PAGES)));
    const char *arguments[] = {"pdfinfo", "-f", first, "-l", last, PROGRAM_INPUT, NULL};
    program pdfinfo = {0};
    const bool found =
        file_share(file, why) &&
        program_start(&pdfinfo, &(invocation){arguments, "poppler-utils", file->descriptor, .seconds = MAX_SECONDS},
                      why) &&
        pdf_read_info(out, pdfinfo.output, wanted, why) && program_wait(&pdfinfo, why) != PROGRAM_KILLED &&
        (out->total > 0 || explain_refusal(pdfinfo.messages, &out->total, why));
    program_close(&pdfinfo);
    return found;
}
