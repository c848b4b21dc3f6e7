// The library's messages in the command line's words.
#pragma once
#include "encoder/core/engine.h"

// Turns "the option max_tokens" into "--max-tokens", and "the options pool and normalize" likewise.
void reword_for_command_line(failure *why);

// Rewords it, and says it on standard error.
void say_failure(const failure *why);

// The defaults of an engine whose notices go to standard error.
engine_options command_engine_options(void);
