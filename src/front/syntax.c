// The grammar's actions, and the driver that feeds it tokens.
#include "syntax.h"

#include "front/parser.h"

#include <string.h>

// ---- The grammar's actions

Node *as_kind(Parser *parser, NodeKind kind, Loc loc, Node *list, Node *a, Node *b) {
    Node *node = node_new(parser->loader, kind, loc, a, b, NULL);
    node->list = list->list;
    node->depth = (int)max_of(node->depth, list->depth);
    return node;
}

Node *with_name(Node *node, const Node *name) {
    node->name = name->name;
    return node;
}

Node *with_operator(Node *node, Operator op) {
    node->op = op;
    return node;
}

static const char *text_at(const Parser *parser, Loc loc) {
    return parser->line_starts.items[loc.line - 1] + loc.column - 1;
}

// Quotes a stretch of source for a message. A message must be valid text, although comments may hold any
// bytes.
Node *quote_source(Parser *parser, Loc from, Loc before) {
    enum { LONGEST = 200 };
    Text text = {.arena = &parser->loader->cx->arena};
    const char *at = text_at(parser, from), *end = text_at(parser, before);
    for (bool spaced = false; at < end && text.length < LONGEST; at++) {
        bool is_visible = *at > ' ' && *at < 0x7f;
        if (is_visible) text_printf(&text, spaced ? " %c" : "%c", *at);
        spaced = !is_visible;
    }
    Node *node = node_new(parser->loader, NODE_STRING, from, NULL, NULL, NULL);
    node->string = text_string(&text);
    return node;
}

Node *param_node(Parser *parser, Node *name, Node *words, Node *dimensions) {
    Node **word = words->list.items, **type = word + words->list.count - 1;
    Node *param = with_name(node_new(parser->loader, NODE_PARAM, name->loc, *type, dimensions, NULL), name);
    if (word < type && strcmp((*word)->name->text, "out") == 0) param->access = ACCESS_OUT;
    if (word < type && strcmp((*word)->name->text, "inout") == 0) param->access = ACCESS_INOUT;
    word += param->access != ACCESS_IN;
    param->strided = word < type && strcmp((*word)->name->text, "strided") == 0;
    word += param->strided;
    if (word < type)
        load_error(parser->loader, (*word)->loc,
                   "unexpected '%s'; a parameter reads 'name: [out | inout] [strided] type[dimensions]'",
                   (*word)->name->text);
    else if (!dimensions && words->list.count > 1)
        load_error(parser->loader, words->list.items[0]->loc,
                   "only a tensor can be '%s'; for one element, write '%s[1]'",
                   words->list.items[0]->name->text, (*type)->name->text);
    return param;
}

// ---- The driver

static int indent_of(const Parser *parser, Loc loc) {
    return (int)strspn(parser->line_starts.items[loc.line - 1], " \t");
}

static void match_braces(Parser *parser, Token token) {
    if (token.kind == TOKEN_OPEN_CURLY)
        VEC_PUSH(&parser->scratch, &parser->open_blocks, {token.loc, parser->statement_indent});
    if (token.kind != TOKEN_CLOSE_CURLY || !parser->open_blocks.count) return;
    OpenBlock block = parser->open_blocks.items[--parser->open_blocks.count];
    bool is_outdented = token.loc.line > parser->previous.loc.line && token.loc.column - 1 < block.indent;
    if (is_outdented && !parser->outdented.source) parser->outdented = block.loc;
    if (!parser->open_blocks.count) parser->outdented = (Loc){0};
}

static bool may_end_statement(int token) {
    return token == TOKEN_NAME || token == TOKEN_NUMBER || token == TOKEN_STRING || token == TOKEN_CLOSE ||
           token == TOKEN_CLOSE_SQUARE || token == TOKEN_BREAK || token == TOKEN_CONTINUE ||
           token == TOKEN_RETURN || token == TOKEN_CLOSE_CURLY;
}

// Whether a line, or a block, ends where only a semicolon would let the grammar go on.
static bool lacks_semicolon(const Parser *parser, tile_pstate *state, Token next) {
    Token last = parser->current;
    bool at_break = next.loc.line > last.loc.line || next.kind == TOKEN_CLOSE_CURLY || next.kind == TOKEN_END;
    return at_break && may_end_statement(last.kind) && next.kind != TOKEN_TILE_error &&
           parser->loader->errors == parser->errors_before_statement && !tile_accepts(state, next.kind) &&
           tile_accepts(state, TOKEN_SEMICOLON);
}

static int push_token(Parser *parser, tile_pstate *state, Token token) {
    int last = parser->current.kind;
    bool in_c_loop = parser->first_of_statement.kind == TOKEN_FOR && parser->open_parentheses > 0 &&
                     parser->loader->errors > parser->errors_before_statement;
    // The parser recovers at the loop's body.
    if (token.kind == TOKEN_SEMICOLON && in_c_loop) return YYPUSH_MORE;
    parser->previous = parser->current;
    parser->current = token;
    if (last == TOKEN_SEMICOLON || last == TOKEN_OPEN_CURLY || last == TOKEN_CLOSE_CURLY) {
        parser->first_of_statement = token;
        parser->errors_before_statement = parser->loader->errors;
        parser->open_subscripts = parser->open_parentheses = 0;
        if (token.loc.line > parser->previous.loc.line)
            parser->statement_indent = indent_of(parser, token.loc);
    }
    int status = tile_push_parse(state, token.kind, &token.node, &token.loc, parser);
    parser->open_subscripts += (token.kind == TOKEN_OPEN_SQUARE) - (token.kind == TOKEN_CLOSE_SQUARE);
    parser->open_parentheses += (token.kind == TOKEN_OPEN) - (token.kind == TOKEN_CLOSE);
    match_braces(parser, token);
    return status;
}

bool parse_file(Loader *loader, File *file) {
    const unsigned char *text = (const unsigned char *)file->source.text;
    Parser parser = {loader, file, text, .current = {.kind = TOKEN_SEMICOLON}};
    VEC_PUSH(&parser.scratch, &parser.line_starts, file->source.text);
    int errors = loader->errors;
    tile_pstate *state = tile_pstate_new();
    if (!state) internal_error("the parser has no memory");
    for (int status = YYPUSH_MORE; status == YYPUSH_MORE;) {
        Token token = next_token(&parser);
        if (lacks_semicolon(&parser, state, token)) {
            Token semicolon = {TOKEN_SEMICOLON, report_missing_semicolon(&parser), NULL};
            status = push_token(&parser, state, semicolon);
        }
        if (status == YYPUSH_MORE) status = push_token(&parser, state, token);
    }
    tile_pstate_delete(state);
    arena_free(&parser.scratch);
    return loader->errors == errors;
}
