// PTX text as a tree. The grammar knows the shape of statements, and leaves their meaning to the decoder.
#ifndef HEDDLE_EMU_PTX_SYNTAX_H
#define HEDDLE_EMU_PTX_SYNTAX_H

#include "heddle/support.h"

typedef enum {
    TERM_NAME,      // name, !name or name+value
    TERM_INTEGER,   // value
    TERM_F32,       // its bits are the value
    TERM_F64,       // likewise
    TERM_ADDRESS,   // [items]
    TERM_VECTOR,    // {items}
    TERM_LIST,      // (items)
    TERM_PAIR,      // item|item
    TERM_GENERIC,   // generic(name)+value
    TERM_DIRECTIVE, // .name items; the name has no dot
} TermKind;

typedef struct Term Term;

typedef struct TermList {
    Term *first, *last;
    int count;
} TermList;

struct Term {
    TermKind kind;
    bool negated;
    const char *name;
    uint64_t value;
    TermList items;
    Term *next;
};

typedef enum {
    STATEMENT_INSTRUCTION, // @guard name terms;
    STATEMENT_LABEL,       // name:
    STATEMENT_TARGETS,     // name: .branchtargets terms;
    STATEMENT_BLOCK,       // {body}
    STATEMENT_VARIABLE,    // directives name<range>[terms] = initializer;
    STATEMENT_FUNCTION,    // directives (results) name(params) directives {body}
    STATEMENT_TARGET,      // .target terms
    STATEMENT_FILE,        // .file number "name"
    STATEMENT_LOC,         // .loc number source_line
} StatementKind;

typedef struct Statement Statement;

typedef struct StatementList {
    Statement *first, *last;
} StatementList;

struct Statement {
    StatementKind kind;
    int line;
    const char *name;
    TermList terms, directives;
    const Term *guard, *initializer;
    uint64_t number, source_line; // a variable's `number` is its range, or 0
    bool is_entry, has_body;
    StatementList results, params, body;
    Statement *next;
};

typedef struct PtxSource {
    Arena *arena;
    const char *cursor;
    int line, depth;
    StatementList statements;
    const char *error; // on `line`
} PtxSource;

// Parses from `cursor` up to a NUL. Returns false, and sets `error`, if the text is malformed.
bool ptx_parse_source(PtxSource *source);

#endif
