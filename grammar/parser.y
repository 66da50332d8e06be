// Heddle's grammar. src/front/syntax.c pushes tokens into it; the actions only build nodes.
%require "3.8"
%expect 0
%define api.prefix {tile_}
%define api.pure full
%define api.push-pull push
%define api.token.prefix {TOKEN_}
%define api.token.raw
%define api.value.type {Node *}
%define api.location.type {Loc}
%define parse.error custom
%define parse.lac full
%locations
%parse-param {Parser *parser}

%code top {
#include "syntax.h"
}

%code provides {
// Whether the grammar could take this token next.
bool tile_accepts(tile_pstate *state, int token);
}

%code {
#define YYMAXDEPTH (8 * MAX_SYNTAX_DEPTH)

// From the first token, to the last if that is on the same line.
#define YYLLOC_DEFAULT(whole, parts, count)                                              \
    do {                                                                                 \
        (whole) = (parts)[(count) ? 1 : 0];                                              \
        if ((parts)[count].line == (whole).line)                                         \
            (whole).length = (parts)[count].column + (parts)[count].length - (whole).column; \
    } while (0)

#define NODE(kind, loc, a, b, c) node_new(parser->loader, NODE_##kind, loc, a, b, c)
#define LIST(loc) NODE(TUPLE, loc, NULL, NULL, NULL)
#define APPEND(list, item) node_append(parser->loader, list, item)
#define AS(kind, loc, list, a, b) as_kind(parser, NODE_##kind, loc, list, a, b)
#define NAMED(kind, name, a) with_name(NODE(kind, (name)->loc, a, NULL, NULL), name)
#define UNARY(op, loc, a) with_operator(NODE(UNARY, loc, a, NULL, NULL), OPERATOR_##op)
#define BINARY(op, loc, a, b) with_operator(NODE(BINARY, loc, a, b, NULL), OPERATOR_##op)

static void yyerror(const Loc *loc, Parser *parser, const char *message);
}

%token END 0 "the end of the file"
%token NAME "a name" NUMBER "a number" STRING "a string" UPDATE "an assignment"
%token IMPORT "'import'" CONST "'const'" FN "'fn'" KERNEL "'kernel'" LET "'let'" VAR "'var'" IF "'if'"
%token ELSE "'else'" WHILE "'while'" STATIC "'static'" FOR "'for'" GRID "'grid'" IN "'in'" WITH "'with'"
%token BREAK "'break'" CONTINUE "'continue'" RETURN "'return'" REQUIRE "'require'"
%token ASYNC "'async'" AWAIT "'await'"
%token OPEN "'('" CLOSE "')'" OPEN_SQUARE "'['" CLOSE_SQUARE "']'" OPEN_CURLY "'{'" CLOSE_CURLY "'}'"
%token COMMA "','" SEMICOLON "';'" COLON "':'" DOT "'.'" DOTS "'..'" ASSIGN "'='" ARROW "'=>'" QUESTION "'?'"
%token OR "'||'" AND "'&&'" EQUAL "'=='" UNEQUAL "'!='" LESS "'<'" AT_MOST "'<='" GREATER "'>'" AT_LEAST "'>='"
%token BAR "'|'" CARET "'^'" AMPERSAND "'&'" SHIFT_LEFT "'<<'" SHIFT_RIGHT "'>>'" PLUS "'+'" MINUS "'-'"
%token STAR "'*'" SLASH "'/'" PERCENT "'%'" AT "'@'" BANG "'!'" TILDE "'~'"

%precedence ARROW
%right QUESTION COLON
%nonassoc DOTS
%left OR
%left AND
%nonassoc EQUAL UNEQUAL LESS AT_MOST GREATER AT_LEAST
%left BAR
%left CARET
%left AMPERSAND
%left SHIFT_LEFT SHIFT_RIGHT
%left PLUS MINUS
%left STAR SLASH PERCENT AT
%precedence BANG
%precedence OPEN OPEN_SQUARE DOT

%%

file: items { parser->file->items = $1; }

items:
  %empty                { $$ = LIST(@$); }
| items item            { $$ = APPEND($1, $2); }
| items error SEMICOLON
| items error block

item:
  IMPORT NAME SEMICOLON                { $$ = NAMED(IMPORT, $2, NULL); }
| CONST NAME ASSIGN expr SEMICOLON     { $$ = NAMED(CONSTANT, $2, $4); }
| FN NAME OPEN formals CLOSE block     { $$ = with_name(AS(FUNCTION, @2, $4, $6, NULL), $2); }
| KERNEL NAME OPEN params CLOSE block  { $$ = with_name(AS(KERNEL, @2, $4, $6, NULL), $2); }

// `out`, `inout` and `strided` are ordinary names everywhere else.
param:
  NAME COLON words                                { $$ = param_node(parser, $1, $3, NULL); }
| NAME COLON words OPEN_SQUARE exprs CLOSE_SQUARE { $$ = param_node(parser, $1, $3, $5); }

words:
  NAME       { $$ = APPEND(LIST(@$), $1); }
| words NAME { $$ = APPEND($1, $2); }

formal:
  NAME             { $$ = NAMED(NAMED, $1, NULL); }
| NAME ASSIGN expr { $$ = NAMED(NAMED, $1, $3); }

// ---- Statements

block:
  OPEN_CURLY statements CLOSE_CURLY       { $$ = AS(BLOCK, @1, $2, NULL, NULL); }
| OPEN_CURLY statements error CLOSE_CURLY { $$ = $2; }

statements:
  %empty                           { $$ = LIST(@$); }
| statements statement             { $$ = APPEND($1, $2); }
| statements error SEMICOLON
| statements error block otherwise

statement:
  LET pattern ASSIGN expr SEMICOLON    { $$ = NODE(LET, @2, $2, $4, NULL); }
| VAR pattern ASSIGN expr SEMICOLON    { $$ = NODE(VAR, @2, $2, $4, NULL); }
| CONST pattern ASSIGN expr SEMICOLON  { $$ = NODE(CONST, @2, $2, $4, NULL); }
| expr ASSIGN expr SEMICOLON           { $$ = NODE(ASSIGN, @2, $1, $3, NULL); }
| expr UPDATE expr SEMICOLON           { $$ = with_operator(NODE(ASSIGN, @2, $1, $3, NULL), $2->op); }
| expr SEMICOLON
| if
| WHILE expr block                     { $$ = NODE(WHILE, @1, $2, $3, NULL); }
| FOR range hints block                { $$ = AS(FOR, @1, APPEND(LIST(@2), $2), $3, $4); }
| STATIC FOR range hints block         { $$ = AS(STATIC_FOR, @1, APPEND(LIST(@3), $3), $4, $5); }
| GRID ranges comma hints block        { $$ = AS(GRID, @1, $2, $4, $5); }
| BREAK SEMICOLON                      { $$ = NODE(BREAK, @1, NULL, NULL, NULL); }
| CONTINUE SEMICOLON                   { $$ = NODE(CONTINUE, @1, NULL, NULL, NULL); }
| RETURN SEMICOLON                     { $$ = NODE(RETURN, @1, NULL, NULL, NULL); }
| RETURN expr SEMICOLON                { $$ = NODE(RETURN, @1, $2, NULL, NULL); }
| REQUIRE expr SEMICOLON               { $$ = NODE(REQUIRE, @2, $2, quote_source(parser, @2, @3), NULL); }
| REQUIRE expr COMMA STRING SEMICOLON  { $$ = NODE(REQUIRE, @2, $2, $4, NULL); }

if: IF expr block otherwise { $$ = NODE(IF, @1, $2, $3, $4); }

otherwise:
  %empty     { $$ = NULL; }
| ELSE block { $$ = $2; }
| ELSE if    { $$ = APPEND(NODE(BLOCK, @2, NULL, NULL, NULL), $2); }

range: NAME IN expr { $$ = NAMED(NAMED, $1, $3); }

hints:
  %empty               { $$ = NULL; }
| WITH OPEN args CLOSE { $$ = $3; }

pattern:
  NAME
| OPEN pattern CLOSE                       { $$ = $2; }
| OPEN pattern COMMA CLOSE                 { $$ = APPEND(LIST(@$), $2); }
| OPEN patterns comma CLOSE                { $$ = AS(TUPLE, @$, $2, NULL, NULL); }

patterns:
  pattern COMMA pattern  { $$ = APPEND(APPEND(LIST(@$), $1), $3); }
| patterns COMMA pattern { $$ = APPEND($1, $3); }

// ---- Expressions

expr:
  FN OPEN formals CLOSE ARROW expr         { $$ = AS(FUNCTION, @1, $3, $6, NULL); }
| expr QUESTION expr COLON expr            { $$ = NODE(CHOICE, @2, $1, $3, $5); }
| expr DOTS expr                           { $$ = BINARY(RANGE, @$, $1, $3); }
| expr OR expr                             { $$ = BINARY(OR, @2, $1, $3); }
| expr AND expr                            { $$ = BINARY(AND, @2, $1, $3); }
| expr EQUAL expr                          { $$ = BINARY(EQUAL, @2, $1, $3); }
| expr UNEQUAL expr                        { $$ = BINARY(UNEQUAL, @2, $1, $3); }
| expr LESS expr                           { $$ = BINARY(LESS, @2, $1, $3); }
| expr AT_MOST expr                        { $$ = BINARY(AT_MOST, @2, $1, $3); }
| expr GREATER expr                        { $$ = BINARY(GREATER, @2, $1, $3); }
| expr AT_LEAST expr                       { $$ = BINARY(AT_LEAST, @2, $1, $3); }
| expr BAR expr                            { $$ = BINARY(BIT_OR, @2, $1, $3); }
| expr CARET expr                          { $$ = BINARY(BIT_XOR, @2, $1, $3); }
| expr AMPERSAND expr                      { $$ = BINARY(BIT_AND, @2, $1, $3); }
| expr SHIFT_LEFT expr                     { $$ = BINARY(SHIFT_LEFT, @2, $1, $3); }
| expr SHIFT_RIGHT expr                    { $$ = BINARY(SHIFT_RIGHT, @2, $1, $3); }
| expr PLUS expr                           { $$ = BINARY(ADD, @2, $1, $3); }
| expr MINUS expr                          { $$ = BINARY(SUBTRACT, @2, $1, $3); }
| expr STAR expr                           { $$ = BINARY(MULTIPLY, @2, $1, $3); }
| expr SLASH expr                          { $$ = BINARY(DIVIDE, @2, $1, $3); }
| expr PERCENT expr                        { $$ = BINARY(REMAINDER, @2, $1, $3); }
| expr AT expr                             { $$ = BINARY(PRODUCT, @2, $1, $3); }
| MINUS expr %prec BANG                    { $$ = UNARY(NEGATE, @$, $2); }
| BANG expr                                { $$ = UNARY(NOT, @1, $2); }
| TILDE expr %prec BANG                    { $$ = UNARY(INVERT, @1, $2); }
| ASYNC expr %prec BANG                    { $$ = NODE(ASYNC, @1, $2, NULL, NULL); }
| AWAIT expr %prec BANG                    { $$ = NODE(AWAIT, @1, $2, NULL, NULL); }
| expr OPEN args CLOSE                     { $$ = AS(CALL, @$, $3, $1, NULL); }
| expr OPEN_SQUARE subscripts CLOSE_SQUARE { $$ = AS(SUBSCRIPT, @$, $3, $1, NULL); }
| expr DOT NAME                            { $$ = NAMED(MEMBER, $3, $1); }
| NAME
| NUMBER
| STRING
| OPEN expr CLOSE                          { $$ = $2; }
| OPEN CLOSE                               { $$ = LIST(@$); }
| OPEN expr COMMA CLOSE                    { $$ = APPEND(LIST(@$), $2); }
| OPEN several comma CLOSE                 { $$ = AS(TUPLE, @$, $2, NULL, NULL); }
| FN OPEN formals CLOSE block              { $$ = AS(FUNCTION, @1, $3, $5, NULL); }
| ASYNC block                              { $$ = NODE(ASYNC, @1, $2, NULL, NULL); }

several:
  expr COMMA expr    { $$ = APPEND(APPEND(LIST(@$), $1), $3); }
| several COMMA expr { $$ = APPEND($1, $3); }

arg:
  expr
| NAME ASSIGN expr { $$ = NAMED(NAMED, $1, $3); }

subscript:
  expr
| COLON { $$ = NODE(COLON, @1, NULL, NULL, NULL); }

// ---- Lists, which may end in a comma

comma: %empty { $$ = NULL; } | COMMA

params:     %empty { $$ = LIST(@$); } | some_params comma
formals:    %empty { $$ = LIST(@$); } | some_formals comma
exprs:      %empty { $$ = LIST(@$); } | some_exprs comma
args:       %empty { $$ = LIST(@$); } | some_args comma
subscripts: %empty { $$ = LIST(@$); } | some_subscripts comma

some_params:     param     { $$ = APPEND(LIST(@$), $1); } | some_params COMMA param         { $$ = APPEND($1, $3); }
some_formals:    formal    { $$ = APPEND(LIST(@$), $1); } | some_formals COMMA formal       { $$ = APPEND($1, $3); }
some_exprs:      expr      { $$ = APPEND(LIST(@$), $1); } | some_exprs COMMA expr           { $$ = APPEND($1, $3); }
some_args:       arg       { $$ = APPEND(LIST(@$), $1); } | some_args COMMA arg             { $$ = APPEND($1, $3); }
some_subscripts: subscript { $$ = APPEND(LIST(@$), $1); } | some_subscripts COMMA subscript { $$ = APPEND($1, $3); }
ranges:          range     { $$ = APPEND(LIST(@$), $1); } | ranges COMMA range              { $$ = APPEND($1, $3); }

%%

bool tile_accepts(tile_pstate *state, int token) {
    yysymbol_kind_t symbols[YYNTOKENS];
    int count = yypstate_expected_tokens(state, symbols, YYNTOKENS);
    for (int i = 0; i < count; i++)
        if ((int)symbols[i] == token) return true;
    return false;
}

static int yyreport_syntax_error(const yypcontext_t *context, Parser *parser) {
    yysymbol_kind_t symbols[YYNTOKENS];
    const char *names[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, symbols, YYNTOKENS);
    for (int i = 0; i < count; i++) names[i] = yysymbol_name(symbols[i]);
    report_unexpected(parser, yysymbol_name(yypcontext_token(context)), names, count);
    return 0;
}

// Bison calls this only when its stack is full.
static void yyerror(const Loc *loc, Parser *parser, const char *message) {
    (void)message;
    load_error(parser->loader, *loc, "this is nested more than %d levels deep", MAX_SYNTAX_DEPTH);
}
