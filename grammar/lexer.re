// Heddle's tokens. The text is followed by a NUL, and may hold others.
#include "syntax.h"

#include "front/parser.h"

#include <string.h>

static Loc loc_from(const Parser *parser, const unsigned char *start) {
    int line = parser->line_starts.count;
    int column = (int)((const char *)start - parser->line_starts.items[line - 1]) + 1;
    return (Loc){&parser->file->source, line, column, (int)(parser->cursor - start)};
}

static void start_line(Parser *parser) {
    VEC_PUSH(&parser->scratch, &parser->line_starts, (const char *)parser->cursor);
}

// Moves on to `end`, over any number of lines.
static void skip_to(Parser *parser, const unsigned char *end) {
    while (parser->cursor < end)
        if (*parser->cursor++ == '\n') start_line(parser);
}

static void skip_block_comment(Parser *parser, Loc opening, const unsigned char *limit) {
    const unsigned char *closing = memmem(parser->cursor, (size_t)(limit - parser->cursor), "*/", 2);
    if (!closing) load_error(parser->loader, opening, "this comment has no closing '*/'");
    parser->ended_in_comment = !closing;
    skip_to(parser, closing ? closing + 2 : limit);
}

static void note_comment(Parser *parser, Loc loc) {
    unsigned char last = parser->cursor[parser->cursor[-1] == '\r' ? -2 : -1];
    parser->comment = loc;
    parser->comment_looks_like_code = last == ';' || last == '{';
}

static Node *leaf(const Parser *parser, NodeKind kind, Loc loc) {
    return node_new(parser->loader, kind, loc, NULL, NULL, NULL);
}

#define HERE loc_from(parser, start)
#define TEXT ((const char *)start)
#define LENGTH ((size_t)(parser->cursor - start))
#define TOKEN(kind) return (Token){TOKEN_##kind, HERE, NULL}
#define LITERAL(kind, node) return (Token){TOKEN_##kind, HERE, node}
#define UPDATE(op) LITERAL(UPDATE, with_operator(leaf(parser, NODE_ASSIGN, HERE), OPERATOR_##op))
#define MISTAKE(...) load_error(parser->loader, HERE, __VA_ARGS__)

Token next_token(Parser *parser) {
    const Source *source = &parser->file->source;
    const unsigned char *limit = (const unsigned char *)source->text + source->length, *marker;
    while (parser->loader->errors <= MAX_ERRORS) {
        const unsigned char *start = parser->cursor;
        /*!re2c
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = "parser->cursor";
        re2c:define:YYLIMIT = limit;
        re2c:define:YYMARKER = marker;
        re2c:yyfill:enable = 0;
        re2c:eof = 0;

        letter   = [A-Za-z_];
        digits   = [0-9] ("_"? [0-9])*;
        hex      = '0x' [0-9a-fA-F] ("_"? [0-9a-fA-F])*;
        exponent = 'e' [+-]? digits;
        real     = digits? "." digits exponent? | digits "."? exponent;
        quoted   = ([^"\\\n] | "\\" [^\n])*;
        tail     = [\x80-\xbf];
        foreign  = [\xc2-\xdf] tail | [\xe0-\xef] tail{2} | [\xf0-\xf4] tail{3};
        curly    = "\xe2\x80" [\x98\x99\x9c\x9d];

        $              { TOKEN(END); }
        [ \t\r\f\v]+   { continue; }
        "\n"           { start_line(parser); continue; }
        "//" [^\n]*    { note_comment(parser, HERE); continue; }
        "/" "*"        { skip_block_comment(parser, HERE, limit); continue; }

        "import"   { TOKEN(IMPORT); }     "const"   { TOKEN(CONST); }    "fn"      { TOKEN(FN); }
        "kernel"   { TOKEN(KERNEL); }     "let"     { TOKEN(LET); }      "var"     { TOKEN(VAR); }
        "if"       { TOKEN(IF); }         "else"    { TOKEN(ELSE); }     "while"   { TOKEN(WHILE); }
        "static"   { TOKEN(STATIC); }     "for"     { TOKEN(FOR); }      "grid"    { TOKEN(GRID); }
        "in"       { TOKEN(IN); }         "with"    { TOKEN(WITH); }     "break"   { TOKEN(BREAK); }
        "continue" { TOKEN(CONTINUE); }   "return"  { TOKEN(RETURN); }   "require" { TOKEN(REQUIRE); }
        "async"    { TOKEN(ASYNC); }      "await"   { TOKEN(AWAIT); }

        "("  { TOKEN(OPEN); }         ")"  { TOKEN(CLOSE); }         "," { TOKEN(COMMA); }
        "["  { TOKEN(OPEN_SQUARE); }  "]"  { TOKEN(CLOSE_SQUARE); }  ";" { TOKEN(SEMICOLON); }
        "{"  { TOKEN(OPEN_CURLY); }   "}"  { TOKEN(CLOSE_CURLY); }   ":" { TOKEN(COLON); }
        ".." { TOKEN(DOTS); }         "=>" { TOKEN(ARROW); }         "." { TOKEN(DOT); }
        "||" { TOKEN(OR); }           "&&" { TOKEN(AND); }           "?" { TOKEN(QUESTION); }
        "==" { TOKEN(EQUAL); }        "!=" { TOKEN(UNEQUAL); }       "=" { TOKEN(ASSIGN); }
        "<=" { TOKEN(AT_MOST); }      "<<" { TOKEN(SHIFT_LEFT); }    "<" { TOKEN(LESS); }
        ">=" { TOKEN(AT_LEAST); }     ">>" { TOKEN(SHIFT_RIGHT); }   ">" { TOKEN(GREATER); }
        "|"  { TOKEN(BAR); }          "^"  { TOKEN(CARET); }         "&" { TOKEN(AMPERSAND); }
        "+"  { TOKEN(PLUS); }         "-"  { TOKEN(MINUS); }         "*" { TOKEN(STAR); }
        "/"  { TOKEN(SLASH); }        "%"  { TOKEN(PERCENT); }       "@" { TOKEN(AT); }
        "!"  { TOKEN(BANG); }         "~"  { TOKEN(TILDE); }

        "+=" { UPDATE(ADD); }         "-=" { UPDATE(SUBTRACT); }     "*="  { UPDATE(MULTIPLY); }
        "/=" { UPDATE(DIVIDE); }      "%=" { UPDATE(REMAINDER); }    "<<=" { UPDATE(SHIFT_LEFT); }
        "&=" { UPDATE(BIT_AND); }     "|=" { UPDATE(BIT_OR); }       ">>=" { UPDATE(SHIFT_RIGHT); }
        "^=" { UPDATE(BIT_XOR); }

        letter (letter | [0-9])* {
            Node *name = leaf(parser, NODE_NAME, HERE);
            name->name = intern_symbol(parser->loader, TEXT, LENGTH);
            LITERAL(NAME, name);
        }
        digits                       { LITERAL(NUMBER, integer_literal(parser, HERE, TEXT, 10)); }
        hex                          { LITERAL(NUMBER, integer_literal(parser, HERE, TEXT, 16)); }
        real                         { LITERAL(NUMBER, real_literal(parser, HERE, TEXT)); }
        digits "." / [^.0-9A-Za-z_]  { LITERAL(NUMBER, real_literal(parser, HERE, TEXT)); }
        ["] quoted ["]               { LITERAL(STRING, string_literal(parser, HERE, TEXT + 1, LENGTH - 2)); }

        // What other languages, and word processors, would have here.
        (digits | hex | real) letter (letter | [0-9])* {
            MISTAKE("this is not a number; a literal takes no suffix, and a cast gives it a type: 'f32(1.5)'");
            LITERAL(NUMBER, leaf(parser, NODE_INTEGER, HERE));
        }
        ["] quoted {
            MISTAKE("this string has no closing '\"' on its line");
            LITERAL(STRING, leaf(parser, NODE_STRING, HERE));
        }
        "'" [^'\n]* "'" {
            MISTAKE("a string takes double quotes: \"text\"");
            LITERAL(STRING, leaf(parser, NODE_STRING, HERE));
        }
        curly [^"\n\xe2]* (curly | ["])? {
            MISTAKE("this is a curly quote, as a word processor writes them; a string takes straight ones: \"text\"");
            LITERAL(STRING, leaf(parser, NODE_STRING, HERE));
        }
        "#" [ ]* "include" [^\n]* { MISTAKE("there is no preprocessor; write 'import name;'"); continue; }
        "#" [ ]* "define" [^\n]*  { MISTAKE("there is no preprocessor; write 'const NAME = value;'"); continue; }
        "#pragma" [^\n]*          { MISTAKE("there are no pragmas; 'static for' unrolls, and 'with (...)' gives hints"); continue; }
        "#" [^\n]*                { MISTAKE("a comment starts with '//', not '#'"); continue; }
        "**"                      { MISTAKE("there is no '**'; write 'pow(x, y)', or 'x * x'"); TOKEN(STAR); }
        "..=" | "..."             { MISTAKE("a range is 'lo..hi', which stops before 'hi'"); TOKEN(DOTS); }

        foreign+ | [^] {
            int meant = foreign_character(parser, HERE, TEXT);
            if (meant >= 0) return (Token){meant, HERE, NULL};
            continue;
        }
        */
    }
    return (Token){TOKEN_END, loc_from(parser, parser->cursor), NULL};
}
