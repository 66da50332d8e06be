// Puts the grammar's complaints in an author's words, with advice for the habits of other languages.
#include "syntax.h"

#include "front/parser.h"

#include <string.h>

static const char *name_in(Token token) {
    return token.kind == TOKEN_NAME ? token.node->name->text : "";
}

static bool is_among(const char *name, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0) return true;
    return false;
}

static bool is_comparison(int token) {
    return token >= TOKEN_EQUAL && token <= TOKEN_AT_LEAST;
}

static bool follows_first(const Parser *parser) {
    return parser->previous.node == parser->first_of_statement.node;
}

// Returns the token to blame: another language's keyword that misled the parser, or else the unexpected
// token.
static Token culprit(const Parser *parser, bool wants_block) {
    Token current = parser->current, previous = parser->previous, first = parser->first_of_statement;
    bool is_prefix = is_among(name_in(previous), (const char *[]){"not", "lambda", "mut"}, 3);
    if (foreign_keyword_advice(name_in(current))) return current;
    if ((is_prefix || follows_first(parser)) && foreign_keyword_advice(name_in(previous))) return previous;
    bool is_astray = wants_block != (current.kind == TOKEN_OPEN_CURLY);
    return is_astray && foreign_keyword_advice(name_in(first)) ? first : current;
}

// Returns how Heddle spells what the author seems to have meant, or NULL.
static const char *habit_advice(const Parser *parser, const char *const *expected, int count) {
    int found = parser->current.kind, before = parser->previous.kind, first = parser->first_of_statement.kind;
    bool wants_block = is_among("'{'", expected, count), follows_value = is_among("'*'", expected, count);
    bool at_top = is_among("'kernel'", expected, count), declares = first == TOKEN_LET || first == TOKEN_VAR;
    if (first == TOKEN_KERNEL && parser->open_parentheses && !parser->open_subscripts &&
        found != TOKEN_OPEN_CURLY && !(found == TOKEN_NAME && before == TOKEN_CLOSE_SQUARE))
        return "a parameter reads 'name: type', as in 'n: i32' or 'Y: out f32[M, N]'";
    if (parser->open_subscripts && (found == TOKEN_COLON || before == TOKEN_COLON))
        return "a range is written 'lo..hi', as in 'a[0..64]'";
    if (at_top && found == TOKEN_AT) return "there are no decorators; a kernel is 'kernel name(...) { ... }'";
    if (at_top && (found == TOKEN_LET || found == TOKEN_VAR || found == TOKEN_NAME))
        return "the top level holds only 'import', 'const NAME = value;', 'fn' and 'kernel'";
    if (found == TOKEN_COLON && wants_block) return "a block goes in braces: '{ ... }'";
    if (found == TOKEN_COLON && (declares || first == TOKEN_CONST || first == TOKEN_FN))
        return "only a kernel's parameters have declared types; a cast such as 'f32(x)' gives a value one";
    if (found == TOKEN_MINUS && wants_block) return "a function declares no result type";
    if (before == TOKEN_FOR && found == TOKEN_OPEN) return "a loop reads 'for i in 0..n { ... }'";
    if (before == TOKEN_FN && found == TOKEN_NAME) return "a local function is 'let name = fn(x) { ... };'";
    if (found == before && (found == TOKEN_PLUS || found == TOKEN_MINUS)) return "write 'x += 1' or 'x -= 1'";
    if (found == TOKEN_ASSIGN && wants_block) return "'==' compares";
    if (found == TOKEN_IF && follows_value) return "a choice reads 'condition ? a : b'";
    if (found == TOKEN_OPEN_SQUARE) return "a list or a shape is a tuple: '(a, b)'";
    if (is_comparison(found) && follows_value) return "comparisons do not chain; write 'a < b && b < c'";
    if (found == TOKEN_SEMICOLON && declares && before == TOKEN_NAME && !follows_value)
        return "a name needs a value from the start";
    if (found == TOKEN_COMMA && (declares || first == TOKEN_RETURN || first == TOKEN_NAME))
        return "several values go in parentheses: '(a, b)'";
    if (found == TOKEN_NAME && first == TOKEN_NAME && follows_first(parser))
        return "a declaration starts with 'let' or 'var', and names no type";
    if (found == TOKEN_NAME && (declares || first == TOKEN_CONST) && is_among("'='", expected, count) &&
        count == 1)
        return "a declaration names no type; a cast such as 'f32(x)' gives a value one";
    if (wants_block && before == TOKEN_CLOSE && (first == TOKEN_IF || first == TOKEN_WHILE))
        return "even a single statement goes in braces: '{ ... }'";
    if (found >= TOKEN_IMPORT && found <= TOKEN_AWAIT && count <= 2 && is_among("a name", expected, count))
        return "a keyword cannot be a name";
    return NULL;
}

// Sums up the dozens of tokens that may start or continue an expression.
static const char *expectation(Arena *arena, const char *const *expected, int count) {
    static const char *const endings[] = {"')'", "']'", "','", "';'", "':'", "'{'"};
    if (is_among("'let'", expected, count)) return "a statement or '}'";
    if (is_among("'kernel'", expected, count)) return "'kernel', 'fn', 'const' or 'import'";
    if (is_among("a number", expected, count)) return "an expression";
    bool follows_value = is_among("'*'", expected, count);
    const char *shown[COUNT_OF(endings)];
    int kept = 0;
    for (int i = 0; i < count && kept < COUNT_OF(shown); i++)
        if (!follows_value || is_among(expected[i], endings, COUNT_OF(endings))) shown[kept++] = expected[i];
    Text text = {.arena = arena};
    for (int i = 0; i < kept; i++)
        text_printf(&text, "%s%s", !i ? "" : i < kept - 1 ? ", " : " or ", shown[i]);
    return text_string(&text);
}

static Loc just_after(Loc loc) {
    return (Loc){loc.source, loc.line, loc.column + loc.length, 1};
}

// Adds a note where `a // b`, meant as a division, has commented out the rest of a line.
static void note_lost_division(const Parser *parser, Token last) {
    Loc comment = parser->comment;
    if (comment.line != last.loc.line || !parser->comment_looks_like_code) return;
    comment.length = 2;
    diag_note(parser->loader->cx, comment, "'//' starts a comment; '/' divides integers, rounding down");
}

// Adds a note at the block that lacks its '}'. Indentation identifies that block better than nesting does.
static void note_open_block(const Parser *parser) {
    if (!parser->open_blocks.count) return;
    Loc innermost = parser->open_blocks.items[parser->open_blocks.count - 1].loc;
    diag_note(parser->loader->cx, parser->outdented.source ? parser->outdented : innermost,
              "this block seems to lack its '}'");
}

void report_unexpected(Parser *parser, const char *found, const char *const *expected, int count) {
    if (parser->loader->errors > parser->errors_before_statement || parser->ended_in_comment) return;
    Arena *arena = &parser->loader->cx->arena;
    Token token = culprit(parser, is_among("'{'", expected, count));
    const char *advice = foreign_keyword_advice(name_in(token));
    if (!advice && token.kind != TOKEN_END) advice = habit_advice(parser, expected, count);
    if (advice && (token.kind == TOKEN_NUMBER || token.kind == TOKEN_STRING)) found += strlen("a ");
    if (token.kind == TOKEN_NAME) found = arena_printf(arena, "'%.200s'", name_in(token));
    Loc loc =
        token.kind == TOKEN_END && parser->previous.loc.source ? just_after(parser->previous.loc) : token.loc;
    bool reported = advice ? load_error(parser->loader, loc, "unexpected %s; %s", found, advice)
                           : load_error(parser->loader, loc, "expected %s, found %s",
                                        expectation(arena, expected, count), found);
    if (reported) note_lost_division(parser, parser->previous);
    if (reported && (token.kind == TOKEN_END || token.kind == TOKEN_KERNEL)) note_open_block(parser);
}

Loc report_missing_semicolon(Parser *parser) {
    Loc loc = just_after(parser->current.loc);
    if (load_error(parser->loader, loc, "missing ';' at the end of this statement"))
        note_lost_division(parser, parser->current);
    return loc;
}
