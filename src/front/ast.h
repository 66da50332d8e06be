// The syntax tree, the declarations that its names stand for, and the files that make a program.
#ifndef HEDDLE_FRONT_AST_H
#define HEDDLE_FRONT_AST_H

#include "heddle/front.h"

enum {
    MAX_SOURCE_BYTES = 6 << 20, // the limit for a program with its imports
    MAX_SYNTAX_DEPTH = 2000,
    MAX_IMPORT_DEPTH = 512,
    MAX_ERRORS = 20,
};

typedef __int128 Integer; // a literal, which is computed exactly

// clang-format off
#define EACH_NODE_KIND(X) \
    X(INTEGER,    "integer")    \
    X(REAL,       "real")       \
    X(STRING,     "string")     \
    X(NAME,       "name")       \
    X(COLON,      "colon")      /* as a subscript */ \
    X(TUPLE,      "tuple")      /* (list) */ \
    X(UNARY,      "unary")      /* op a */ \
    X(BINARY,     "binary")     /* a op b */ \
    X(CHOICE,     "choice")     /* a ? b : c */ \
    X(CALL,       "call")       /* a(list) */ \
    X(SUBSCRIPT,  "subscript")  /* a[list] */ \
    X(MEMBER,     "member")     /* a.name */ \
    X(NAMED,      "named")      /* name = a: an argument, a hint or a formal; or name in a */ \
    X(FUNCTION,   "fn")         /* fn name(list) a, where a is a block or an expression */ \
    X(ASYNC,      "async")      /* a is a block or an expression */ \
    X(AWAIT,      "await")      \
    X(BLOCK,      "block")      /* { list } */ \
    X(LET,        "let")        /* a = b, where a is a name or a tuple of patterns */ \
    X(VAR,        "var")        \
    X(CONST,      "const")      \
    X(ASSIGN,     "assign")     /* a op= b */ \
    X(IF,         "if")         /* a, then block b, else block c */ \
    X(WHILE,      "while")      /* a, block b */ \
    X(FOR,        "for")        /* list of named ranges, tuple of hints a, block b */ \
    X(STATIC_FOR, "static for") \
    X(GRID,       "grid")       \
    X(BREAK,      "break")      \
    X(CONTINUE,   "continue")   \
    X(RETURN,     "return")     /* a */ \
    X(REQUIRE,    "require")    /* a, string b */ \
    X(IMPORT,     "import")     /* name */ \
    X(CONSTANT,   "constant")   /* name = a, at the top level */ \
    X(PARAM,      "param")      /* name: type a, tuple of dimensions b */ \
    X(KERNEL,     "kernel")     /* name(list) a, with the tuple of its sizes b once names are resolved */

//    id             text  opcode
#define EACH_OPERATOR(X) \
    X(NONE,          "",   OP_COUNT) \
    X(ADD,           "+",  OP_ADD)   \
    X(SUBTRACT,      "-",  OP_SUB)   \
    X(MULTIPLY,      "*",  OP_MUL)   \
    X(DIVIDE,        "/",  OP_DIV)   \
    X(REMAINDER,     "%",  OP_MOD)   \
    X(PRODUCT,       "@",  OP_DOT)   \
    X(BIT_AND,       "&",  OP_AND)   \
    X(BIT_OR,        "|",  OP_OR)    \
    X(BIT_XOR,       "^",  OP_XOR)   \
    X(SHIFT_LEFT,    "<<", OP_SHL)   \
    X(SHIFT_RIGHT,   ">>", OP_SHR)   \
    X(EQUAL,         "==", OP_EQ)    \
    X(UNEQUAL,       "!=", OP_NE)    \
    X(LESS,          "<",  OP_LT)    \
    X(AT_MOST,       "<=", OP_LE)    \
    X(GREATER,       ">",  OP_LT)    \
    X(AT_LEAST,      ">=", OP_LE)    \
    X(AND,           "&&", OP_AND)   \
    X(OR,            "||", OP_OR)    \
    X(RANGE,         "..", OP_COUNT) \
    X(NEGATE,        "-",  OP_NEG)   \
    X(NOT,           "!",  OP_NOT)   \
    X(INVERT,        "~",  OP_NOT)
// clang-format on

typedef enum {
#define X(id, text) NODE_##id,
    EACH_NODE_KIND(X)
#undef X
} NodeKind;

typedef enum {
#define X(id, text, opcode) OPERATOR_##id,
    EACH_OPERATOR(X)
#undef X
} Operator;

const char *operator_text(Operator op);
Opcode operator_opcode(Operator op);

typedef struct Declaration Declaration;
typedef struct File File;
typedef struct Node Node;

// An interned name. A program has one Symbol for each distinct spelling.
typedef struct Symbol {
    const char *text;
    Declaration *innermost;    // the declaration in scope, while names are being resolved
    const Declaration *latest; // its latest local declaration, while names are being resolved
    const Declaration *missed; // a declaration that had left scope just before the name was found unknown
} Symbol;

struct Node {
    NodeKind kind;
    Operator op;
    int depth; // the height of the tree below this node
    Loc loc;
    Symbol *name;
    Node *a, *b, *c;
    VEC(Node *) list;
    union {
        Integer integer;
        double real;
        const char *string;
        struct {                      // what a name, or a node with a name, declares or stands for
            Declaration *declaration; // NULL if it is unknown, which is an error only once it is elaborated
            union {
                const Declaration *scope; // for an unknown name, the latest declaration in scope
                struct {                  // of a parameter
                    Access access;
                    bool strided;
                };
                struct {            // of a function or kernel
                    int slot_count; // the number of slots in its frame
                    bool captured;  // holds a closure, which may keep its frame alive
                };
            };
        };
    };
};

typedef enum {
    DECLARED_BUILTIN, // `slot` counts in the table of built-ins
    DECLARED_ITEM,    // `slot` counts among the program's items
    DECLARED_LET,     // This kind and those below have a slot in a function's frame.
    DECLARED_VAR,
    DECLARED_CONST,
    DECLARED_ARGUMENT,
    DECLARED_PARAMETER, // a kernel's parameter or size
    DECLARED_COUNTER,   // the variable of a loop or grid
} DeclarationKind;

struct Declaration {
    DeclarationKind kind;
    Symbol *name;
    Loc loc;
    int level, slot; // `level` counts the functions around it
    bool used;
    const Node *item;
    const Node *override;  // its value from -D
    const File *module;    // the file that an import names
    Declaration *earlier;  // the previous declaration in scope
    Declaration *shadowed; // the outer declaration of the same name
};

typedef enum { FILE_USER, FILE_LIBRARY, FILE_PRELUDE } FileKind;

struct File {
    Source source; // first, so that a location leads to its file
    FileKind kind;
    Node *items; // a block
    Map by_name; // Symbol to Declaration
    bool is_loaded;
    bool is_loading; // its imports are being read
};

static inline FileKind file_kind_at(Loc loc) {
    return loc.source ? ((const File *)loc.source)->kind : FILE_USER;
}

struct Program {
    const File *main;
    VEC(const Node *) kernels;
    VEC(const char *) paths;
    int item_count;
    uint64_t digest;
    int64_t bytes; // the memory that the program takes
};

// The state that is needed only while a program is being read.
typedef struct Loader {
    Context *cx;
    const FrontOptions *options;
    Program *program;
    Map symbols, files;
    size_t source_bytes;
    int errors, import_depth;
    Declaration *scope;        // the latest declaration in scope
    VEC(const char *) modules; // the names of those imported so far
} Loader;

// ---- ast.c

Symbol *intern_symbol(Loader *loader, const char *text, size_t length);
// Reports an error in the source, unless there have been too many. Returns whether it reported.
bool load_error(Loader *loader, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4);
Node *node_new(Loader *loader, NodeKind kind, Loc loc, Node *a, Node *b, Node *c);
Node *node_append(Loader *loader, Node *node, Node *item);
const char *integer_text(Arena *arena, Integer number);
const char *real_text(Arena *arena, double number);

// ---- syntax.c

bool parse_file(Loader *loader, File *file); // sets the file's items, or reports errors

// ---- names.c

void declare_builtins(Loader *loader);
// Declares a file's items, which remain in scope until `leave_scope`, and resolves the names in them.
void resolve_file(Loader *loader, File *file);
void resolve_expression(Loader *loader, Node *node);
void leave_scope(Loader *loader, const Declaration *outer);

// ---- program.c

bool is_library_module(const char *name);

// ---- spelling.c

// Finds the closest candidate to a misspelled name, for "did you mean".
typedef struct Guess {
    const char *wrong, *best;
    int distance;
} Guess;

void guess_offer(Guess *guess, const char *name);
const char *guess_text(Arena *arena, const Guess *guess); // "; did you mean 'best'?", or ""
const char *foreign_name_advice(const char *name); // how Heddle spells another language's name, or NULL
const char *foreign_keyword_advice(const char *name);

// ---- builtins.c

const char *builtin_name(int index); // NULL past the last

#endif
