// Scales part of a file of float32 in place: spoil FILE FIRST COUNT FACTOR. A negative FIRST counts from the end.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("usage: spoil FILE FIRST COUNT FACTOR\n", stderr);
        return 2;
    }
    const long first = strtol(argv[2], NULL, 10) * (long)sizeof(float);
    const size_t count = strtoul(argv[3], NULL, 10);
    const int origin = first < 0 ? SEEK_END : SEEK_SET;
    FILE *file = fopen(argv[1], "r+b");
    float *values = malloc(count * sizeof *values);
    int done = file && values && !fseek(file, first, origin) && fread(values, sizeof *values, count, file) == count;
    for (size_t i = 0; done && i < count; i++) values[i] *= strtof(argv[4], NULL);
    done = done && !fseek(file, first, origin) && fwrite(values, sizeof *values, count, file) == count;
    free(values);
    return !(file && fclose(file) == 0 && done);
}
