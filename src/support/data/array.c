// The shapes and sizes of arrays.
#include "heddle/data.h"

#include <inttypes.h>
#include <unistd.h>

int64_t array_count(const Array *array) {
    for (int i = 0; i < array->rank; i++)
        if (!array->shape[i]) return 0;
    int64_t each = ceil_div(array->element_bits, 8), bytes = each;
    for (int i = 0; i < array->rank; i++)
        if (__builtin_mul_overflow(bytes, array->shape[i], &bytes)) return -1;
    return bytes / each;
}

int64_t array_bytes(const Array *array) {
    int64_t count = array_count(array);
    return count / 8 * array->element_bits + ceil_div(count % 8 * array->element_bits, 8);
}

bool fits_in_memory(uint64_t bytes) {
    return bytes / (uint64_t)getpagesize() <= (uint64_t)sysconf(_SC_PHYS_PAGES);
}

void array_print_shape(Text *out, int rank, const int64_t *shape) {
    text_puts(out, "(");
    for (int i = 0; i < rank; i++) text_printf(out, "%s%" PRId64, i ? ", " : "", shape[i]);
    text_puts(out, rank == 1 ? ",)" : ")");
}
