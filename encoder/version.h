// The release, and the version of what it stores.
#pragma once

#define GLMVIS_VERSION "0.2.0"
#define VERSION_LINE "glmvis " GLMVIS_VERSION

// Every output and manifest carries this. Adding a field does not raise it; a release reads all versions up to its own.
enum { FORMAT_VERSION = 1 };
