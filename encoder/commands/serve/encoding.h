// Runs a request's inputs through the encoder, within the server's limits, for as long as its client stays.
#pragma once
#include "encoder/commands/serve/exchange.h"
#include "encoder/media/image/span.h"

typedef struct {
    const span *files;
    int count;
    const char *list_name;     // by which a failure names one of them; NULL for the body itself
    encode_settings *settings; // whose request is completed here
    const format *kind;        // of the answer, to tell its size
    bool is_one_row_each;
} encoding;

// Adds to asked->results. If one input fails, so does the request.
bool encode_inputs(exchange *asked, const encoding *work);

// The server's defaults for reading images, with the tower's last stage in this form.
encode_settings settings_of_form(const server *owner, output_form form);
