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

// The bytes of the UTF-8 character that starts here, or 0 if none does.
static int character_bytes(const unsigned char *c) {
    int bytes = *c < 0x80 ? 1 : *c < 0xc2 ? 0 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : *c < 0xf5 ? 4 : 0;
    for (int i = 1; i < bytes; i++)
        if ((c[i] & 0xc0) != 0x80) return 0;
    bool too_long = (*c == 0xe0 && c[1] < 0xa0) || (*c == 0xf0 && c[1] < 0x90);
    bool no_character = (*c == 0xed && c[1] >= 0xa0) || (*c == 0xf4 && c[1] >= 0x90);
    return too_long || no_character ? 0 : bytes;
}

const char *json_string(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    text_puts(&out, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c;) {
        int bytes = character_bytes(c);
        if (*c == '"' || *c == '\\') text_puts(&out, "\\");
        if (!bytes || *c < ' ')
            text_printf(&out, "\\u%04x", bytes ? *c : 0xfffd);
        else
            text_append(&out, c, (size_t)bytes);
        c += bytes ? bytes : 1;
    }
    text_puts(&out, "\"");
    return out.data;
}
