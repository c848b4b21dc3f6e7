#include "encoder/media/signature.h"

#include "encoder/media/image/image.h"
#include "encoder/media/image/tiff_directory.h"

// Readers allow some text before it, such as a server's header.
static bool is_pdf(span start) {
    const span found = SPAN_FIND(start, "%PDF-");
    return found.size && !memchr(start.data, 0, found.data - start.data);
}

// A transport stream has no header, but each packet starts with the same byte. A capture may start within one.
static bool has_packets(span start, size_t packet_bytes) {
    enum { SYNC = 0x47, IN_A_ROW = 5 };
    for (size_t first = 0; first < packet_bytes; first++) {
        size_t count = 0;
        while (count < IN_A_ROW && span_big(start, first + count * packet_bytes, 1) == SYNC) count++;
        if (count == IN_A_ROW && span_big(start, first + 1, 1) != SYNC) return true;
    }
    return false;
}

static bool is_video(span start) {
    if (SPAN_HAS(start, 4, "ftyp"))
        return !SPAN_HAS(start, 8, "M4A ") && !SPAN_HAS(start, 8, "crx "); // sound; camera raw
    if (SPAN_HAS(start, 0, "OggS")) return SPAN_FIND(start, "theora").size || SPAN_FIND(start, "\1video").size;
    return SPAN_HAS(start, 4, "moov") || SPAN_HAS(start, 4, "mdat") || SPAN_HAS(start, 4, "wide") ||
           SPAN_HAS(start, 0, "\x1a\x45\xdf\xa3") || SPAN_HAS(start, 8, "AVI LIST") ||
           SPAN_HAS(start, 0, "\0\0\1\xba") || SPAN_HAS(start, 0, "\0\0\1\xb3") || SPAN_HAS(start, 0, "FLV\1") ||
           SPAN_HAS(start, 0, "\x30\x26\xb2\x75") || SPAN_HAS(start, 0, "\x06\x0e\x2b\x34") ||
           SPAN_HAS(start, 0, ".RMF") || SPAN_HAS(start, 0, "nut/multimedia") || SPAN_HAS(start, 0, "DKIF") ||
           SPAN_HAS(start, 0, "YUV4MPEG2") || SPAN_HAS(start, 0, "\x1f\x07\0") || SPAN_HAS(start, 0, "\0\0\0\1\x67") ||
           SPAN_HAS(start, 0, "\0\0\0\1\x40\1") || has_packets(start, 188) || has_packets(start, 192);
}

signature signature_of(span file) {
    const span start = span_part(file, 0, SIGNATURE_BYTES);
    if (tiff_has_signature(start)) return SIGNATURE_TIFF;
    if (image_has_signature(start.data, start.size)) return SIGNATURE_IMAGE;
    return is_pdf(start) ? SIGNATURE_PDF : is_video(start) ? SIGNATURE_VIDEO : SIGNATURE_UNKNOWN;
}
