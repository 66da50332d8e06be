// The shape of PTX's statements. Opcodes, types and most directives are plain words here.
%require "3.6"
%define api.pure full
%define api.prefix {ptx_}
%define api.token.prefix {PTX_TOKEN_}
%define api.value.type union
%define api.location.type {int}
%define parse.error detailed
%locations
%param {PtxSource *source}
%expect 0

%code requires {
#include "emu/ptx/syntax.h"
}

%code provides {
int ptx_lex(PTX_STYPE *value, int *line, PtxSource *source);
}

%code {
// A location is the line on which a phrase starts.
#define YYLLOC_DEFAULT(current, parts, count) ((current) = YYRHSLOC(parts, (count) ? 1 : 0))

#define TERM(...) ((Term *)arena_copy(source->arena, &(Term){__VA_ARGS__}, sizeof(Term)))
#define STATEMENT(...) ((Statement *)arena_copy(source->arena, &(Statement){__VA_ARGS__}, sizeof(Statement)))

static const TermList no_terms;
static const StatementList no_statements;

static TermList add_term(TermList list, Term *term) {
    if (list.last) list.last->next = term;
    return (TermList){list.first ? list.first : term, term, list.count + 1};
}

static StatementList join(StatementList list, StatementList more) {
    if (!list.first || !more.first) return list.first ? list : more;
    list.last->next = more.first;
    return (StatementList){list.first, more.last};
}

static StatementList just(Statement *statement) {
    return (StatementList){statement, statement};
}

static StatementList declare(TermList directives, StatementList variables) {
    for (Statement *variable = variables.first; variable; variable = variable->next)
        variable->directives = directives;
    return variables;
}

static void ptx_error(const int *line, PtxSource *source, const char *message) {
    source->line = *line;
    source->error = arena_printf(source->arena, "%s", message);
}
}

%token <const char *> WORD "name" DIRECTIVE "directive" STRING "string"
%token <uint64_t> INTEGER "integer" F32 "f32 constant" F64 "f64 constant"
%token VERSION ".version" TARGET ".target" ADDRESS_SIZE ".address_size" ENTRY ".entry" FUNC ".func"
%token FILE ".file" LOC ".loc" PRAGMA ".pragma" BRANCH_TARGETS ".branchtargets" SECTION ".section"
%token GENERIC "generic(" FUNCTION_NAME "function_name" INLINED_AT "inlined_at"

%type <StatementList> items item statements statement block declaration variables params param_list
%type <Statement *> function header variable declarator param
%type <TermList> directives tuning integers terms some_terms dimensions
%type <Term *> directive term name guard
%type <uint64_t> integer sum offset

%%

module: VERSION F64 items { source->statements = $3; };

items: %empty { $$ = no_statements; } | items item { $$ = join($1, $2); };

item
    : TARGET some_terms         { $$ = just(STATEMENT(.kind = STATEMENT_TARGET, .line = @1, .terms = $2)); }
    | FILE INTEGER STRING stamp { $$ = just(STATEMENT(.kind = STATEMENT_FILE, .line = @1, .number = $2, .name = $3)); }
    | ADDRESS_SIZE INTEGER      { $$ = no_statements; }
    | SECTION                   { $$ = no_statements; }
    | pragma                    { $$ = no_statements; }
    | declaration
    | function                  { $$ = just($1); }
    | directives function       { $$ = just($2); }
    ;

stamp: %empty | ',' INTEGER ',' INTEGER;
pragma: PRAGMA strings ';';
strings: STRING | strings ',' STRING;

// ---- Declarations

directives: directive { $$ = add_term(no_terms, $1); } | directives directive { $$ = add_term($1, $2); };

directive
    : DIRECTIVE          { $$ = TERM(.kind = TERM_DIRECTIVE, .name = $1); }
    | DIRECTIVE integers { $$ = TERM(.kind = TERM_DIRECTIVE, .name = $1, .items = $2); }
    ;

integers
    : INTEGER              { $$ = add_term(no_terms, TERM(.kind = TERM_INTEGER, .value = $1)); }
    | integers ',' INTEGER { $$ = add_term($1, TERM(.kind = TERM_INTEGER, .value = $3)); }
    ;

declaration: directives variables ';' { $$ = declare($1, $2); };

variables: variable { $$ = just($1); } | variables ',' variable { $$ = join($1, just($3)); };

variable: declarator | declarator '=' term { $$ = $1; $$->initializer = $3; };

declarator
    : WORD dimensions      { $$ = STATEMENT(.kind = STATEMENT_VARIABLE, .line = @1, .name = $1, .terms = $2); }
    | WORD '<' INTEGER '>' { $$ = STATEMENT(.kind = STATEMENT_VARIABLE, .line = @1, .name = $1, .number = $3); }
    ;

dimensions
    : %empty                     { $$ = no_terms; }
    | dimensions '[' ']'         { $$ = add_term($1, TERM(.kind = TERM_INTEGER)); }
    | dimensions '[' INTEGER ']' { $$ = add_term($1, TERM(.kind = TERM_INTEGER, .value = $3)); }
    ;

function
    : header ';'
    | header block { $$ = $1; $$->has_body = true; $$->body = $2; }
    ;

header
    : ENTRY WORD params tuning {
        $$ = STATEMENT(.kind = STATEMENT_FUNCTION, .line = @1, .name = $2, .params = $3, .directives = $4,
                       .is_entry = true);
    }
    | FUNC params WORD params tuning {
        $$ = STATEMENT(.kind = STATEMENT_FUNCTION, .line = @1, .name = $3, .params = $4, .directives = $5,
                       .results = $2);
    }
    ;

tuning: %empty { $$ = no_terms; } | tuning directive { $$ = add_term($1, $2); } | tuning pragma { $$ = $1; };

params: %empty { $$ = no_statements; } | '(' ')' { $$ = no_statements; } | '(' param_list ')' { $$ = $2; };
param_list: param { $$ = just($1); } | param_list ',' param { $$ = join($1, just($3)); };
param: directives declarator { $$ = $2; $$->directives = $1; };

// ---- Statements

block: '{' statements '}' { $$ = $2; };

statements: %empty { $$ = no_statements; } | statements statement { $$ = join($1, $2); };

statement
    : WORD terms ';' { $$ = just(STATEMENT(.kind = STATEMENT_INSTRUCTION, .line = @1, .name = $1, .terms = $2)); }
    | guard WORD terms ';' {
        $$ = just(STATEMENT(.kind = STATEMENT_INSTRUCTION, .line = @2, .name = $2, .terms = $3, .guard = $1));
    }
    | WORD ':' { $$ = just(STATEMENT(.kind = STATEMENT_LABEL, .line = @1, .name = $1)); }
    | WORD ':' BRANCH_TARGETS some_terms ';' {
        $$ = just(STATEMENT(.kind = STATEMENT_TARGETS, .line = @1, .name = $1, .terms = $4));
    }
    | LOC INTEGER INTEGER INTEGER inlining {
        $$ = just(STATEMENT(.kind = STATEMENT_LOC, .line = @1, .number = $2, .source_line = $3));
    }
    | block  { $$ = just(STATEMENT(.kind = STATEMENT_BLOCK, .line = @1, .body = $1)); }
    | pragma { $$ = no_statements; }
    | ';'    { $$ = no_statements; }
    | declaration
    ;

inlining: %empty | ',' FUNCTION_NAME WORD offset ',' INLINED_AT INTEGER INTEGER INTEGER;

guard: '@' name { $$ = $2; };

// ---- Operands

terms: %empty { $$ = no_terms; } | some_terms;
some_terms: term { $$ = add_term(no_terms, $1); } | some_terms ',' term { $$ = add_term($1, $3); };

term
    : name offset             { $$ = $1; $$->value = $2; }
    | name '|' name           { $$ = TERM(.kind = TERM_PAIR, .items = add_term(add_term(no_terms, $1), $3)); }
    | sum                     { $$ = TERM(.kind = TERM_INTEGER, .value = $1); }
    | F32                     { $$ = TERM(.kind = TERM_F32, .value = $1); }
    | F64                     { $$ = TERM(.kind = TERM_F64, .value = $1); }
    | '-' F64                 { $$ = TERM(.kind = TERM_F64, .value = $2 ^ (uint64_t)1 << 63); }
    | '[' some_terms ']'      { $$ = TERM(.kind = TERM_ADDRESS, .items = $2); }
    | '{' terms '}'           { $$ = TERM(.kind = TERM_VECTOR, .items = $2); }
    | '(' terms ')'           { $$ = TERM(.kind = TERM_LIST, .items = $2); }
    | GENERIC WORD ')' offset { $$ = TERM(.kind = TERM_GENERIC, .name = $2, .value = $4); }
    ;

name
    : WORD     { $$ = TERM(.kind = TERM_NAME, .name = $1); }
    | '!' WORD { $$ = TERM(.kind = TERM_NAME, .name = $2, .negated = true); }
    ;

sum: integer offset { $$ = $1 + $2; };
offset: %empty { $$ = 0; } | offset '+' integer { $$ = $1 + $3; } | offset '-' integer { $$ = $1 - $3; };
integer: INTEGER | '-' INTEGER { $$ = -$2; } | '~' INTEGER { $$ = ~$2; };

%%

bool ptx_parse_source(PtxSource *source) {
    source->line = 1;
    return ptx_parse(source) == 0;
}
