// Templates and quoting.
#include "text.h"

#include <string.h>

void template_expand(Text *out, const char *template, const Hole *holes) {
    while (*template) {
        size_t length = *template == '@' ? strcspn(template + 1, "@") : 0;
        const Hole *hole = holes;
        while (hole->name && (strlen(hole->name) != length || strncmp(hole->name, template + 1, length) != 0))
            hole++;
        if (hole->name)
            text_puts(out, hole->text);
        else
            text_append(out, template, 1);
        template += hole->name ? length + 2 : 1;
    }
}

const char *c_string(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    text_puts(&out, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c >= 0x7f)
            text_printf(&out, "\\%03o", *c);
        else // Two question marks would start a trigraph.
            text_printf(&out, "%s%c", strchr("\"\\?", *c) ? "\\" : "", *c);
    }
    text_puts(&out, "\"");
    return out.data;
}

// A file's name may be in any encoding. In one that is not UTF-8, only the ASCII characters can be trusted.
json_t *json_text(Arena *arena, const char *text) {
    json_t *string = json_string(text);
    if (string) return string;
    Text out = {.arena = arena};
    for (const char *c = text; *c; c++) text_puts(&out, *c & 0x80 ? "\uFFFD" : (char[]){*c, 0});
    return json_string(text_string(&out));
}

static int append_json(const char *part, size_t length, void *out) {
    text_append(out, part, length);
    return 0;
}

void print_json(Text *out, json_t *value) {
    if (json_dump_callback(value, append_json, out, JSON_INDENT(1) | JSON_ENCODE_ANY))
        internal_error("cannot write JSON");
    json_decref(value);
}

// Python reads JSON's strings.
const char *python_string(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    print_json(&out, json_text(arena, text));
    return out.data;
}
