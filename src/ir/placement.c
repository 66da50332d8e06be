// Placements as text.
#include "heddle/placement.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct Choice {
    const char *name, *words;
    size_t offset;
} Choice;

static const Choice choices[] = {
#define CHOICE(field, words) {#field, words, offsetof(Placement, field)},
#include "heddle/placement.def"
#undef CHOICE
};

#define EACH_CHOICE(choice) \
    for (const Choice *choice = choices; choice < choices + COUNT_OF(choices); choice++)

static int *field_of(const Placement *p, const Choice *choice) {
    return (int *)((char *)p + choice->offset);
}

bool placement_equal(const Placement *a, const Placement *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

void placement_override(Placement *p, const Placement *settled) {
    EACH_CHOICE(choice)
    if (*field_of(settled, choice)) *field_of(p, choice) = *field_of(settled, choice);
}

// The i-th of a choice's words, or NULL.
static const char *word_of(Arena *arena, const Choice *choice, int i) {
    const char *word = choice->words;
    while (i-- && word) word = strchr(word + 1, ' ');
    if (!word || !*word) return NULL;
    word += *word == ' ';
    return arena_strndup(arena, word, strcspn(word, " "));
}

const char *placement_text(Arena *arena, const Placement *p, const Placement *base) {
    Text text = {.arena = arena};
    EACH_CHOICE(choice) {
        int value = *field_of(p, choice);
        if (base ? value == *field_of(base, choice) || (!value && *choice->words) : !value) continue;
        text_printf(&text, "%s%s=", text.length ? " " : "", choice->name);
        text_puts(&text, *choice->words ? word_of(arena, choice, value) : arena_printf(arena, "%d", value));
    }
    return text_string(&text);
}

static const char *read_value(Arena *arena, const Choice *choice, const char *text, int *value) {
    for (int i = 0; word_of(arena, choice, i); i++) {
        *value = i;
        if (!strcmp(word_of(arena, choice, i), text)) return NULL;
    }
    if (*choice->words) return arena_printf(arena, "'%s' takes one of: %s", choice->name, choice->words);
    char *end = NULL;
    long number = strtol(text, &end, 10);
    *value = (int)number;
    if (*text && !*end && number >= 0 && number <= INT_MAX) return NULL;
    return arena_printf(arena, "'%s' takes a number, not '%s'", choice->name, text);
}

static const char *read_choice(Arena *arena, const char *text, Placement *p) {
    size_t length = strcspn(text, "=");
    Text names = {.arena = arena};
    EACH_CHOICE(choice) {
        if (text[length] && strlen(choice->name) == length && !strncmp(choice->name, text, length))
            return read_value(arena, choice, text + length + 1, field_of(p, choice));
        text_printf(&names, " %s", choice->name);
    }
    return arena_printf(arena, "'%s' is not NAME=VALUE with one of:%s", text, text_string(&names));
}

const char *placement_read(Arena *arena, const char *text, Placement *p) {
    for (size_t length; *(text += strspn(text, " ,")); text += length) {
        length = strcspn(text, " ,");
        const char *fault = read_choice(arena, arena_strndup(arena, text, length), p);
        if (fault) return fault;
    }
    return NULL;
}
