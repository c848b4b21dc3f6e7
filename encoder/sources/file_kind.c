#include "encoder/sources/file_kind.h"

#include "base/messages.h"
#include "encoder/media/file.h"
#include "encoder/media/video/video.h"

#include <fnmatch.h>
#include <sys/stat.h>

#define HAS_EXTENSION(name, ...) has_extension(name, (const char *const[]){__VA_ARGS__, NULL})

file_kind kind_by_name(const char *name) {
    if (HAS_EXTENSION(name, "tif", "tiff", "btf", "tf8", "ptif")) return FILE_TIFF;
    if (image_has_extension(name)) return FILE_IMAGE;
    if (video_has_extension(name)) return FILE_VIDEO;
    if (HAS_EXTENSION(name, "pdf")) return FILE_PDF;
    if (HAS_EXTENSION(name, "tar", "tgz") || !fnmatch("*.tar.gz", name, FNM_CASEFOLD)) return FILE_ARCHIVE;
    // clang-format off
    if (HAS_EXTENSION(name,
            "txt", "text", "caption", "cls", "cls2", "label", "json", "jsonl", "xml", "xmp", "aae", "yaml", "yml", "toml",
            "ini", "csv", "tsv", "md", "log", "srt", "vtt", "md5", "sha1", "sha256", "db", "npy", "npz", "safetensors",
            "f32", "pt", "pth", "pkl", "parquet"))
        return FILE_SIDECAR;
    if (HAS_EXTENSION(name,
            "cr2", "cr3", "crw", "nef", "nrw", "arw", "dng", "orf", "raf", "rw2", "pef", "srw", "svg", "svgz", "eps", "ps",
            "emf", "wmf", "exr", "hdr", "dcm", "dicom", "fits", "nii", "psb", "xcf", "dds", "pcx", "qoi", "pam", "pfm",
            "jxr", "icns", "djvu", "xps", "epub", "doc", "docx", "ppt", "pptx", "odt", "odp"))
        return FILE_UNSUPPORTED;
    // clang-format on
    return FILE_UNKNOWN;
}

file_kind kind_by_content(span start) {
    static const file_kind kinds[] = {[SIGNATURE_UNKNOWN] = FILE_UNKNOWN,
                                      [SIGNATURE_IMAGE] = FILE_IMAGE,
                                      [SIGNATURE_TIFF] = FILE_TIFF,
                                      [SIGNATURE_PDF] = FILE_PDF,
                                      [SIGNATURE_VIDEO] = FILE_VIDEO};
    const bool is_tar = SPAN_HAS(start, 257, "ustar\0") || SPAN_HAS(start, 257, "ustar  \0");
    return is_tar || SPAN_HAS(start, 0, "\x1f\x8b") ? FILE_ARCHIVE : kinds[signature_of(start)];
}

file_kind kind_by_reading(const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return FILE_UNKNOWN;
    media_file file;
    uint8_t start[SIGNATURE_BYTES];
    const file_kind kind = file_open(&file, path, &(failure){0})
                               ? kind_by_content(file_peek(&file, start, 0, sizeof start))
                               : FILE_UNKNOWN;
    file_close(&file);
    return kind;
}

bool kind_is_taken(file_kind kind, taken_kinds taken) {
    return kind == FILE_IMAGE || kind == FILE_TIFF || (kind == FILE_PDF && taken.documents) ||
           (kind == FILE_VIDEO && taken.videos);
}

bool kind_may_hold_several(file_kind kind) {
    return kind == FILE_PDF || kind == FILE_TIFF || kind == FILE_ARCHIVE || kind == FILE_UNKNOWN;
}

void passed_over_add(passed_over *self, file_kind kind, const char *path) {
    if (!self->counts[kind]++) snprintf(self->examples[kind], sizeof self->examples[kind], "%s", path);
}

void passed_over_report(const passed_over *self, bool quiet) {
    static const struct {
        file_kind kind;
        const char *noun, *rest, *remedy;
    } lines[] = {
        {FILE_PDF, "PDF", "", "--documents takes PDFs"},
        {FILE_VIDEO, "video", "", "--videos takes videos"},
        {FILE_ARCHIVE, "tar file", "", "to read tar files, name them, as in FOLDER/*.tar"},
        {FILE_WITHOUT_PAGES, "document", " with none of the pages", "--pages chooses those"},
        {FILE_NO_FRAME, "name", " among the frames", "only files with an image's extension are frames"},
        {FILE_MISNAMED, "picture", " under an unknown extension", "name such files, or list them with --files-from"},
        {FILE_UNSUPPORTED, "file", " in a format that glmvis does not read", "convert such files to PNG, JPEG or PDF"},
        {FILE_UNKNOWN, "file", " of no known kind", "no option takes such files"},
    };
    for (size_t i = 0; i < sizeof lines / sizeof lines[0]; i++) {
        const size_t count = self->counts[lines[i].kind];
        if (count)
            say("passed over %zu %s%s%s (%s%s); %s", count, lines[i].noun, count == 1 ? "" : "s", lines[i].rest,
                self->examples[lines[i].kind], count == 1 ? "" : ", ...", lines[i].remedy);
    }
    const size_t sidecars = self->counts[FILE_SIDECAR], hidden = self->counts[FILE_HIDDEN];
    if (sidecars && !quiet) say("passed over %zu sidecar file%s", sidecars, sidecars == 1 ? "" : "s");
    if (hidden && !quiet)
        say("passed over %zu name%s with a dot", hidden, hidden == 1 ? " that starts" : "s that start");
}
