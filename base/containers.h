// Growing arrays (arrput, arrlen, ...), from stb_ds.
#pragma once

#define typeof __typeof__ // which stb_ds expects, and C11 lacks
#include <stb/stb_ds.h>
