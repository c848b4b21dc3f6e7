// Growing arrays (arrput, arrlen, ...) and hash tables (hmput, hmgetp_null, ...), from stb_ds.
#pragma once

#define typeof __typeof__ // which stb_ds expects, and C11 lacks
#include <stb/stb_ds.h>
