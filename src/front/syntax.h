// What the lexer, the grammar and the driver between them share.
#ifndef HEDDLE_FRONT_SYNTAX_H
#define HEDDLE_FRONT_SYNTAX_H

#include "ast.h"

typedef struct Token {
    int kind;
    Loc loc;
    Node *node; // of a name, a literal or an assignment's operator
} Token;

typedef struct OpenBlock {
    Loc loc;
    int indent; // the indentation of its statement
} OpenBlock;

typedef struct Parser {
    Loader *loader;
    File *file;
    const unsigned char *cursor;
    Arena scratch;
    VEC(const char *) line_starts; // up to the cursor
    Loc comment;                   // the latest `//` comment
    bool comment_looks_like_code, ended_in_comment;
    Token current, previous;  // `current` is the one that the grammar is looking at
    Token first_of_statement; // or of the top-level item
    int open_subscripts, open_parentheses, errors_before_statement, statement_indent;
    VEC(OpenBlock) open_blocks;
    Loc outdented; // the first '{' of this item whose '}' stands to the left of its statement
} Parser;

// Returns the next token. After invalid input, it reports an error and returns the closest valid token.
Token next_token(Parser *parser);

// ---- For the lexer's actions. Each takes the location of the token's text.

Node *integer_literal(Parser *parser, Loc loc, const char *text, int base);
Node *real_literal(Parser *parser, Loc loc, const char *text);
Node *string_literal(Parser *parser, Loc loc, const char *text, size_t length);
int foreign_character(Parser *parser, Loc loc, const char *text); // returns the token that was meant, or -1

// ---- For the grammar's actions

Node *as_kind(Parser *parser, NodeKind kind, Loc loc, Node *list, Node *a, Node *b); // takes over the list
Node *with_name(Node *node, const Node *name);
Node *with_operator(Node *node, Operator op);
Node *quote_source(Parser *parser, Loc from, Loc before); // a string, on one line
Node *param_node(Parser *parser, Node *name, Node *words, Node *dimensions);

// ---- Errors

// `found` and `expected` are the grammar's names for tokens.
void report_unexpected(Parser *parser, const char *found, const char *const *expected, int count);
Loc report_missing_semicolon(Parser *parser); // after the current token; returns where it belongs

#endif
