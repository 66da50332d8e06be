// Parses the command line. One table row defines an option.
#include "heddle/options.h"

#include "heddle/backend.h"
#include "heddle/system.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = {
#include "embed/src/library/usage.txt.inc"
};

static const char default_target[] = "sm_90a";
static const char *const action_names[ACTION_COUNT] = {"compile", "run",      "check",
                                                       "explain", "estimate", "bench"};
enum { DEFAULT_SEEDS = 3 };

void usage_error(const char *format, ...) {
    char text[FAILURE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    abandon(EXIT_USAGE, "heddle: error: %s\n%s", text, is_guarded() ? "" : "Try 'heddle --help'.\n");
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool reads_ir(const Options *options) {
    return has_suffix(options->path, ".ir");
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

static bool wants_colour(FILE *stream) {
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !is_set("NO_COLOR") && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool is_name(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) && text[i] != '_') return false;
    return length && !isdigit((unsigned char)*text);
}

static Words split_at_commas(Arena *arena, const char *text) {
    Words words = {0};
    for (const char *end = text;; text = end + 1) {
        end = strchrnul(text, ',');
        VEC_PUSH(arena, &words, arena_strndup(arena, text, (size_t)(end - text)));
        if (!*end) return words;
    }
}

static Define parse_assignment(Arena *arena, const char *option, const char *text) {
    size_t length = strcspn(text, "="), module = strcspn(text, ".");
    size_t first = module < length && is_name(text, module) ? module + 1 : 0; // as in `-D module.NAME=VALUE`
    if (!is_name(text + first, length - first) || !text[length] || !text[length + 1])
        usage_error("%s takes NAME=VALUE, not '%s'", option, text);
    return (Define){arena_strndup(arena, text, length), text + length + 1};
}

static const char *target_names(Arena *arena) {
    Text names = {.arena = arena};
    for (int i = 0; i < target_count(); i++) text_printf(&names, "%s%s", i ? " " : "", target_at(i)->name);
    return text_string(&names);
}

static _Noreturn void print_and_exit(const char *text) {
    if (is_guarded()) usage_error("an option that prints and exits is only for the command");
    _exit(fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_FAULT : 0);
}

// ---- The options

static void add_targets(Arena *arena, Options *options, const char *value) {
    Words names = split_at_commas(arena, value);
    VEC_EACH(name, &names) {
        const Target *target = target_find(*name);
        if (!target) usage_error("unknown target '%s'; the targets are %s", *name, target_names(arena));
        bool known = false;
        VEC_EACH(earlier, &options->targets) known |= *earlier == target;
        if (!known) VEC_PUSH(arena, &options->targets, target);
    }
}

static const char *checked_pass(const char *name) {
    if (!pipeline_has_pass(name)) usage_error("unknown pass '%s'; --time-passes lists those that run", name);
    return name;
}

static const char *checked_dump(const char *name) {
    return strcmp(name, "all") == 0 || strcmp(name, "search") == 0 ? name : checked_pass(name);
}

static void parse_placement(const char *text, Placement *placement) {
    Arena arena = {0};
    const char *fault = placement_read(&arena, text, placement);
    if (fault) usage_error("--placement: %s", fault);
    arena_free(&arena);
}

static Schedule parse_schedule(const char *value) {
    for (Schedule schedule = SCHEDULE_AUTO; schedule <= SCHEDULE_SPATIAL; schedule++)
        if (strcmp(schedule_name(schedule), value) == 0) return schedule;
    usage_error("--schedule takes auto, static, temporal or spatial, not '%s'", value);
}

static Place parse_place(const char *value, int *gpu) {
    static const char *const names[] = {[ON_REFERENCE] = "ref", [ON_EMULATOR] = "emu", [ON_GPU] = "gpu"};
    *gpu = 0;
    for (Place place = ON_REFERENCE; place <= ON_GPU; place++)
        if (strcmp(names[place], value) == 0) return place;
    const char *number = strncmp(value, "gpu:", 4) == 0 ? value + 4 : "";
    size_t digits = strspn(number, "0123456789");
    if (!digits || digits > 4 || number[digits])
        usage_error("--on takes ref, emu or gpu, or gpu:N, not '%s'", value);
    *gpu = (int)strtol(number, NULL, 10);
    return ON_GPU;
}

static double parse_positive(const char *option, const char *value, bool whole) {
    char *end;
    double number = strtod(value, &end);
    if (*end || !(number > 0 && number <= INT32_MAX) || (whole && number != (int)number))
        usage_error("%s takes a %snumber above 0, not '%s'", option, whole ? "whole " : "", value);
    return number;
}

static int parse_count(const char *option, const char *value) {
    return (int)parse_positive(option, value, true);
}

static void add_sweep(Arena *arena, Options *options, const char *value) {
    Define sweep = parse_assignment(arena, "--sweep", value);
    VEC_EACH(earlier, &options->sweeps) {
        if (strcmp(earlier->name, sweep.name) == 0) usage_error("%s is swept twice", sweep.name);
    }
    Words values = split_at_commas(arena, sweep.value);
    VEC_EACH(each, &values) {
        if (!**each) usage_error("--sweep takes NAME=A,B,..., and '%s' has an empty value", value);
    }
    VEC_PUSH(arena, &options->sweeps, {sweep.name, values});
}

static void add_passes(Arena *arena, Options *options, const char *value) {
    Words names = split_at_commas(arena, value);
    VEC_EACH(name, &names) VEC_PUSH(arena, &options->passes, checked_pass(*name));
}

enum {
    COMPILE = 1 << ACTION_COMPILE,
    RUN = 1 << ACTION_RUN,
    CHECK = 1 << ACTION_CHECK,
    EXPLAIN = 1 << ACTION_EXPLAIN,
    ESTIMATE = 1 << ACTION_ESTIMATE,
    BENCH = 1 << ACTION_BENCH,
    TAKE_VALUES = RUN | CHECK | ESTIMATE | BENCH,
    ANY = (1 << ACTION_COUNT) - 1,
};

// clang-format off
//    spelling         takes a value, for these actions, and does this
#define OPTIONS(X)                                                                                            \
    X("-t",            true,  ANY,                     add_targets(arena, o, value))                          \
    X("-o",            true,  COMPILE | RUN | EXPLAIN | ESTIMATE, VEC_PUSH(arena, &o->outputs, value))        \
    X("-D",            true,  ANY,     VEC_PUSH(arena, &o->front.defines, parse_assignment(arena, "-D", value))) \
    X("-I",            true,  ANY,                     VEC_PUSH(arena, &o->front.include_folders, value))     \
    X("-k",            true,  ANY,                     o->kernel = value)                                     \
    X("--name",        true,  ANY,                     o->symbol = value)                                     \
    X("--schedule",    true,  ANY,                     o->pipeline.placement.schedule = parse_schedule(value))          \
    X("--placement",   true,  ANY,                     parse_placement(value, &o->pipeline.placement))        \
    X("--no-search",   false, ANY,                     o->pipeline.no_search = true)                          \
    X("--aligned",     false, ANY,                     o->pipeline.aligned_only = true)                       \
    X("--remarks",     false, ANY,                     o->style.remarks = true)                               \
    X("-Werror",       false, ANY,                     o->style.warnings_are_errors = true)                   \
    X("-lineinfo",     false, ANY,                     o->line_info = true)                                   \
    X("-MD",           false, COMPILE,                 o->depfile = true)                                     \
    X("-MMD",          false, COMPILE,                 o->depfile = true)                                     \
    X("-MF",           true,  COMPILE,                 o->depfile_path = value)                               \
    X("-MP",           false, COMPILE,                 o->phony_targets = true)                               \
    X("--emit",        true,  COMPILE,                 o->emit = value + (*value == '.'))                     \
    X("--pass",        true,  COMPILE,                 add_passes(arena, o, value))                           \
    X("--print-after", true,  ANY,                     o->pipeline.print_after = checked_dump(value))         \
    X("--time-passes", false, ANY,                     o->pipeline.time_passes = true)                        \
    X("--verify-each", false, ANY,                     o->pipeline.verify = true)                             \
    X("--no-assemble", false, EXPLAIN,                 o->no_assemble = true)                                 \
    X("--on",          true,  RUN | CHECK,             o->on = parse_place(value, &o->gpu))                   \
    X("--max-units",   true,  TAKE_VALUES,             o->max_units = parse_count("--max-units", value))      \
    X("--time-limit",  true,  TAKE_VALUES,         o->time_limit_seconds = parse_count("--time-limit", value)) \
    X("--repeat",      true,  RUN,                     o->repeats = parse_count("--repeat", value))           \
    X("--seeds",       true,  CHECK,                   o->seeds = parse_count("--seeds", value))              \
    X("--tolerance",   true,  CHECK | BENCH,           o->tolerance = parse_positive("--tolerance", value, false)) \
    X("--json",        false, ESTIMATE,                o->json = true)                                        \
    X("--no-check",    false, BENCH,                   o->unchecked = true)                                   \
    X("--sweep",       true,  ESTIMATE | BENCH,        add_sweep(arena, o, value))
// clang-format on

// Whether the word at `*at` is this option. A value is given as `-o X`, `-oX`, `--on X` or `--on=X`.
static bool matches(const Options *options, char ***at, const char *spelling, bool takes_value, int actions,
                    const char **value) {
    size_t length = strlen(spelling);
    if (strncmp(**at, spelling, length) != 0) return false;
    const char *rest = **at + length;
    bool is_long = spelling[1] == '-';
    if (*rest && (!takes_value || (is_long && *rest != '='))) return false;
    if (!(actions >> options->action & 1))
        usage_error("%s does not apply to %s%s", spelling, options->action ? "heddle " : "",
                    options->action ? action_names[options->action] : "compiling");
    if (!takes_value) return true;
    *value = *rest ? rest + is_long : *++*at;
    if (!*value || !**value) usage_error("%s needs a value", spelling);
    return true;
}

static void parse_option(Arena *arena, Options *o, char ***at) {
    const char *value = "";
#define TRY(spelling, takes_value, actions, effect)               \
    if (matches(o, at, spelling, takes_value, actions, &value)) { \
        effect;                                                   \
        return;                                                   \
    }
    OPTIONS(TRY)
    if (strcmp(**at, "--version") == 0) print_and_exit("heddle " HEDDLE_VERSION "\n");
    if (strcmp(**at, "--print-emulator") == 0)
        print_and_exit(arena_printf(arena, "%s\n", emulator_folder(arena)));
    if (strcmp(**at, "--help") == 0 || strcmp(**at, "-h") == 0)
        print_and_exit(
            arena_printf(arena, "%sTargets: %s (default %s)\n", usage, target_names(arena), default_target));
    usage_error("unknown option '%s'", **at);
}

static void parse_operand(Arena *arena, Options *options, const char *word) {
    bool takes_values = TAKE_VALUES >> options->action & 1;
    size_t length = strcspn(word, "=");
    if (takes_values && word[length] && is_name(word, length) &&
        (options->path || !has_suffix(word, ".tile"))) {
        Define value = parse_assignment(arena, "a parameter", word);
        VEC_EACH(earlier, &options->values) {
            if (strcmp(earlier->name, value.name) == 0) usage_error("%s is given twice", value.name);
        }
        VEC_PUSH(arena, &options->values, value);
    } else if (!options->path) {
        options->path = word;
    } else if (!options->action && !strchr(options->path, '.')) {
        usage_error("unknown command '%s'; the commands are run, check, explain, estimate and bench",
                    options->path);
    } else {
        usage_error("'%s' is one word too many: the program is '%s', and %s", word, options->path,
                    takes_values   ? "parameters are given as NAME=VALUE"
                    : word[length] ? "a constant is set with -D NAME=VALUE"
                                   : "each output needs its own -o");
    }
}

Options options_parse(Arena *arena, int count, char **words) {
    const char *verify = getenv("HEDDLE_VERIFY");
    Options options = {.seeds = DEFAULT_SEEDS, .style.colour = wants_colour(stderr)};
    options.pipeline.verify = is_set("HEDDLE_VERIFY") && strcmp(verify, "0") != 0;
    for (Action action = ACTION_RUN; count > 1 && action < ACTION_COUNT; action++)
        if (strcmp(words[1], action_names[action]) == 0) options.action = action;

    bool only_operands = false;
    for (char **at = words + 1 + (options.action != ACTION_COMPILE); *at; at++) {
        if (only_operands || **at != '-')
            parse_operand(arena, &options, *at);
        else if (strcmp(*at, "--") == 0)
            only_operands = true;
        else
            parse_option(arena, &options, &at);
    }
    if (!options.path) usage_error("no program: name a .tile file");
    if (reads_ir(&options) && (options.front.defines.count || options.sweeps.count))
        usage_error("IR has no constants for -D or --sweep to set");
    if (options.symbol && !is_name(options.symbol, strlen(options.symbol)))
        usage_error("--name takes letters, digits and underscores, not '%s'", options.symbol);
    if (options.action != ACTION_COMPILE && options.outputs.count > 1) usage_error("-o is given twice");
    if (options.repeats && options.on == ON_REFERENCE) usage_error("--repeat needs --on=emu or --on=gpu");
    options.targets_given = options.targets.count;
    if (!options.targets_given) add_targets(arena, &options, default_target);
    return options;
}
