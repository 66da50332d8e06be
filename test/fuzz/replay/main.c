// Stands in for libFuzzer: gives a fuzzer each file that is named, once. Any compiler can build it.
#include "heddle/support.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(void);

// A fuzzer's own mutator refers to this, though a replay calls neither.
size_t LLVMFuzzerMutate(void) {
    abort();
}

int main(int count, char **words) {
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize();
    for (int i = 1; i < count; i++) {
        Arena arena = {0};
        size_t size = 0;
        const char *bytes = read_file(&arena, words[i], &size);
        if (!bytes) {
            perror(words[i]);
            return 1;
        }
        // A block of the exact size, so that a sanitizer sees a read past the end.
        uint8_t *data = malloc(size);
        if (size) memcpy(data, bytes, size);
        printf("%s\n", words[i]);
        fflush(stdout);
        LLVMFuzzerTestOneInput(data, size);
        free(data);
        arena_free(&arena);
    }
    return 0;
}
