// Checks the arguments of a host whose arrays know their type and shape, and reads the sizes from them. The
// library includes this, and so does every launcher, for its Python wrapper. It needs runtime.h.
#ifndef HEDDLE_ARGUMENTS_H
#define HEDDLE_ARGUMENTS_H

enum { HD_WRONG_TYPE = 1, HD_WRONG_VALUE, HD_MESSAGE_BYTES = 1024, HD_MOST_AXES = 8 };
enum { HD_SCALAR, HD_SIZE, HD_TENSOR };

#ifndef HEDDLE_H
typedef struct {
    const char *type;
    int64_t integer;
    double real;
    void *data;
    int rank;
    const int64_t *shape, *strides;
} HeddleArgument; // heddle.h describes it
#endif

typedef struct {
    const char *name, *type;
    int kind, bits, rank, strided;
    int sizes[HD_MOST_AXES]; // for each dimension, the parameter that is that size, or -1
} hd_parameter;

typedef struct {
    int64_t integer;
    double real;
    int64_t strides[HD_MOST_AXES];
    const char *origin; // the tensor that gave a size
} hd_bound;

__attribute__((format(printf, 3, 4))) HD_FUNCTION int hd_refuse(int status, char *message, const char *format,
                                                                ...) {
    __builtin_va_list rest;
    __builtin_va_start(rest, format);
    __builtin_vsnprintf(message, HD_MESSAGE_BYTES, format, rest);
    __builtin_va_end(rest);
    return status;
}

typedef struct {
    char text[24 * HD_MOST_AXES + 8];
} hd_tuple;

HD_FUNCTION const char *hd_print_tuple(hd_tuple *tuple, const int64_t *items, int count) {
    size_t at = 0;
    for (int i = 0; i < count && i < HD_MOST_AXES; i++)
        at += (size_t)__builtin_snprintf(tuple->text + at, 24, "%s%lld", i ? ", " : "(", (long long)items[i]);
    __builtin_snprintf(tuple->text + at, 8, "%s)",
                       !count                 ? "("
                       : count == 1           ? ","
                       : count > HD_MOST_AXES ? ", ..."
                                              : "");
    return tuple->text;
}

// The elements in each item of an array: narrower ones than a byte come packed along the last axis.
HD_FUNCTION int hd_packing(const hd_parameter *parameter) {
    return parameter->bits < 8 ? 8 / parameter->bits : 1;
}

// The type that holds the parameter's where a host lacks that one.
HD_FUNCTION const char *hd_stand_in(const hd_parameter *parameter) {
    if (parameter->bits < 8 || !strcmp(parameter->type, "f8e8m0")) return "u8";
    return !strcmp(parameter->type, "tf32") ? "f32" : parameter->type;
}

HD_FUNCTION int hd_bind_scalar(const hd_parameter *wanted, const HeddleArgument *given, hd_bound *bound,
                               char *message) {
    int is_real = !strcmp(given->type, "f64"), is_unsigned = !strcmp(given->type, "u64");
    int is_integer = is_unsigned || !strcmp(given->type, "i64") || !strcmp(given->type, "bool");
    int wants_integer = wanted->type[0] == 'i' || wanted->type[0] == 'u';
    double real = is_real       ? given->real
                  : is_unsigned ? (double)(uint64_t)given->integer
                                : (double)given->integer;
    int is_huge = is_real && __builtin_fabs(real) >= 9223372036854775808.0;
    if (given->rank || !(is_integer || (is_real && (!wants_integer || is_huge))))
        return hd_refuse(HD_WRONG_TYPE, message, "%s must be a number of type %s, not %s", wanted->name,
                         wanted->type, is_real ? "a float" : given->type);
    bound->real = real;
    bound->integer = wants_integer ? given->integer : real != 0;
    if (!wants_integer) return HD_OK;
    int is_signed = wanted->type[0] == 'i';
    uint64_t magnitude = real < 0 ? ~(uint64_t)given->integer : (uint64_t)given->integer;
    if (!is_huge && (is_signed || real >= 0) && magnitude <= UINT64_MAX >> (64 - wanted->bits + is_signed))
        return HD_OK;
    return hd_refuse(HD_WRONG_VALUE, message, "%s is %.0f, outside the range of %s", wanted->name, real,
                     wanted->type);
}

HD_FUNCTION int hd_bind_layout(const hd_parameter *wanted, const HeddleArgument *given, hd_bound *bound,
                               char *message) {
    hd_tuple tuple;
    int last = wanted->rank - 1, is_empty = 0;
    if (strcmp(given->type, wanted->type) != 0 && strcmp(given->type, hd_stand_in(wanted)) != 0)
        return hd_refuse(HD_WRONG_TYPE, message, "%s must hold %s, not %s", wanted->name, wanted->type,
                         given->type);
    if (given->rank != wanted->rank)
        return hd_refuse(HD_WRONG_VALUE, message, "%s has the shape %s, but needs %d dimension%s",
                         wanted->name, hd_print_tuple(&tuple, given->shape, given->rank), wanted->rank,
                         last ? "s" : "");
    for (int d = 0; d <= last; d++) {
        is_empty |= !given->shape[d];
        if ((uint64_t)given->shape[d] > (uint64_t)(INT32_MAX / (d == last ? hd_packing(wanted) : 1)))
            return hd_refuse(HD_WRONG_VALUE, message, "dimension %d of %s is outside 0..2^31", d,
                             wanted->name);
    }
    uint64_t dense = 1;
    for (int d = last; d >= 0; dense *= (uint64_t)given->shape[d--]) {
        // The stride of an axis that is never stepped along means nothing.
        uint64_t stride =
            given->strides && given->shape[d] > 1 && !is_empty ? (uint64_t)given->strides[d] : dense;
        bound->strides[d] = (int64_t)(stride * (uint64_t)hd_packing(wanted));
        if (stride != dense && !(wanted->strided && d < last))
            return hd_refuse(HD_WRONG_VALUE, message, "%s has the strides %s, but %s must be contiguous",
                             wanted->name, hd_print_tuple(&tuple, given->strides, given->rank),
                             wanted->strided ? "its last dimension" : "it");
    }
    return HD_OK;
}

// `given` has an item for each parameter before the sizes, and `bound` gets one for each of all. The status
// is 0, or else `message` says what is wrong.
HD_FUNCTION int hd_bind(const hd_parameter *parameters, int count, const HeddleArgument *given,
                        hd_bound *bound, char *message) {
    for (int i = 0; i < count; i++) bound[i].origin = NULL, bound[i].integer = 0, bound[i].real = 0;
    for (int i = 0; i < count && parameters[i].kind != HD_SIZE; i++) {
        const hd_parameter *wanted = &parameters[i];
        if (wanted->kind == HD_SCALAR) {
            if (given[i].type) HD_TRY(hd_bind_scalar(wanted, &given[i], &bound[i], message));
            continue;
        }
        HD_TRY(hd_bind_layout(wanted, &given[i], &bound[i], message));
        for (int d = 0; d < wanted->rank; d++) {
            if (wanted->sizes[d] < 0) continue;
            hd_bound *size = &bound[wanted->sizes[d]];
            int64_t width = given[i].shape[d] * (d == wanted->rank - 1 ? hd_packing(wanted) : 1);
            if (size->origin && size->integer != width)
                return hd_refuse(HD_WRONG_VALUE, message,
                                 "sizes disagree: %s is %lld from %s, but %lld from %s",
                                 parameters[wanted->sizes[d]].name, (long long)size->integer, size->origin,
                                 (long long)width, wanted->name);
            if (!size->origin) size->origin = wanted->name;
            size->integer = width;
        }
    }
    return HD_OK;
}

// `dimensions` has those of each tensor in turn, as the sizes imply them.
HD_FUNCTION int hd_check_shapes(const hd_parameter *parameters, int count, const HeddleArgument *given,
                                const int64_t *dimensions, char *message) {
    for (int i = 0; i < count; dimensions += parameters[i++].rank) {
        for (int d = 0, rank = parameters[i].rank; d < rank; d++) {
            hd_tuple has, needs;
            int packing = d == rank - 1 ? hd_packing(&parameters[i]) : 1;
            if (given[i].shape[d] * packing == dimensions[d]) continue;
            return hd_refuse(HD_WRONG_VALUE, message, "%s has the shape %s, but needs the shape %s%s",
                             parameters[i].name, hd_print_tuple(&has, given[i].shape, rank),
                             hd_print_tuple(&needs, dimensions, rank),
                             parameters[i].bits < 8 ? ", with two elements to each byte of a row" : "");
        }
    }
    return HD_OK;
}

#endif
