// What the readers share: finding an array by its key, and its shape in a header.
#include "headers.h"

#include <string.h>

enum { KEYS_SHOWN = 8 };

// A checkpoint has hundreds of keys, so those that contain `wanted` come first.
static const char *keys_text(Arena *arena, const Keys *keys, const char *wanted) {
    Text text = {.arena = arena};
    int shown = 0;
    for (int contains = 1; contains >= 0; contains--) {
        VEC_EACH(key, keys) {
            if (shown < KEYS_SHOWN && (strstr(*key, wanted) != NULL) == contains)
                text_printf(&text, "%s'%.100s'", shown++ ? ", " : "", *key);
        }
    }
    if (keys->count > shown) text_printf(&text, " and %d more", keys->count - shown);
    return text.data;
}

const char *keys_find(Arena *arena, const Keys *keys, const char *key, int *found) {
    if (!keys->count) return "holds no tensors";
    if (!key && keys->count > 1)
        return arena_printf(arena, "holds %s; name one as FILE:KEY", keys_text(arena, keys, ""));
    for (*found = 0; *found < keys->count; ++*found)
        if (!key || strcmp(keys->items[*found], key) == 0) return NULL;
    return arena_printf(arena, "has no tensor '%s'; it holds %s", key, keys_text(arena, keys, key));
}

bool shape_from_json(const json_t *shape, Array *array) {
    if (!json_is_array(shape) || json_array_size(shape) > MAX_ARRAY_RANK) return false;
    array->rank = (int)json_array_size(shape);
    for (int d = 0; d < array->rank; d++) {
        const json_t *width = json_array_get(shape, (size_t)d);
        array->shape[d] = json_integer_value(width);
        if (!json_is_integer(width) || array->shape[d] < 0) return false;
    }
    return true;
}
