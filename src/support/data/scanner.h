// Reads the tokens that the headers of .npy and safetensors files share. Each function skips white space
// first.
#ifndef HEDDLE_SUPPORT_SCANNER_H
#define HEDDLE_SUPPORT_SCANNER_H

#include "heddle/data.h"

typedef struct Scanner {
    Arena *arena;
    const char *at, *end;
} Scanner;

bool scan_word(Scanner *scanner, const char *word); // takes it if it is next
const char *scan_string(Scanner *scanner); // in either quote, with JSON's escapes; NULL if none is next
// Counts with commas between them, after `open` and up to `close`. Returns how many, or -1.
int scan_counts(Scanner *scanner, const char *open, const char *close, int64_t *counts, int capacity);

#endif
