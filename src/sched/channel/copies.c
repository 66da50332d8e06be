// Buffers, and the engine that fills each: TMA where it provably does the load's work, a choice at run time
// where it may, and the threads' own copies elsewhere.
#include "copies.h"

enum {
    TMA_ALIGNMENT = 16,
    MAX_BOX_WIDTH = 256,
    MAX_TENSOR_MAPS = 24, // they share 4 KiB with the other arguments
};

// ---- Buffers

void move_buffer(Op *buffer, Op *channel) {
    int alignment = buffer_alignment(buffer);
    buffer->operands.items[0] = result(channel, 0);
    buffer->at.offset = (int)round_up(channel->at.bytes, alignment);
    // A slot's size keeps the alignment of every buffer in it.
    int slot_alignment = (int)max_of(
        alignment, min_of(channel->at.bytes & -channel->at.bytes, (int64_t)SWIZZLE_ROWS * WIDEST_SWIZZLE));
    channel->at.bytes = (int)round_up(buffer->at.offset + buffer->at.bytes, slot_alignment);
    op_move_before(buffer, channel->next);
}

static Value *build_buffer(Scheduler *s, Op *channel, Type type, int axis, int swizzle) {
    Builder b = builder_after(s->kernel, channel);
    Value *buffer = build_value(&b, OP_BUFFER, with_kind(type, TYPE_BUFFER), VALUES(result(channel, 0)));
    buffer->op->at = (Attributes){.axis = axis, .swizzle = swizzle, .bytes = (int)type_bytes(type)};
    move_buffer(buffer->op, channel);
    return buffer;
}

Value *add_buffer(Scheduler *s, Op *channel, Type type, int axis, bool swizzled) {
    int swizzle = 0;
    if (swizzled && type.rank == 2) type.shape[!axis] = (int)round_up(type.shape[!axis], SWIZZLE_ROWS);
    if (swizzled && type_elements(type) / type.shape[axis] % SWIZZLE_ROWS == 0) {
        int row_bytes = (int)round_up(bytes_for(type.element, type.shape[axis]), LEAST_SWIZZLE);
        swizzle = (int)min_of(row_bytes & -row_bytes, WIDEST_SWIZZLE);
        type.shape[axis] = elements_in(type.element, row_bytes);
    }
    return build_buffer(s, channel, type, axis, swizzle);
}

Value *add_spread_buffer(Scheduler *s, Op *channel, Type type, int axis) {
    Value *buffer = add_buffer(s, channel, with_element(type, U8), axis, true);
    buffer->type.element = type.element;
    buffer->op->at.spread = true;
    return buffer;
}

Value *add_scale_buffer(Scheduler *s, Op *channel, Type type, int axis) {
    type.shape[axis] = (int)round_up(type.shape[axis], SCALE_SWIZZLE);
    type.shape[!axis] = (int)round_up(type.shape[!axis], SCALE_ROWS);
    return build_buffer(s, channel, type, axis, SCALE_SWIZZLE);
}

// ---- Tensor maps

Value *tensor_map_for(Scheduler *s, Value *tensor, IntList box, int swizzle) {
    Attributes at = {.box = box, .swizzle = swizzle};
    int count = 0;
    EACH_OP(op, s->kernel->body) {
        if (op->code != OP_TENSOR_MAP) continue;
        if (operand(op, 0) == tensor && attributes_equal(&op->at, &at)) return result(op, 0);
        count++;
    }
    if (count >= MAX_TENSOR_MAPS) return NULL;
    Builder b = builder_after(s->kernel, tensor->op);
    Value *map = build_value(&b, OP_TENSOR_MAP, (Type){.kind = TYPE_HANDLE}, VALUES(tensor));
    map->op->at = at;
    return map;
}

// The tallest box that cuts `rows` into a multiple of `parts`, each starting where the swizzle does; or 0.
static int box_rows(int rows, int parts) {
    for (int boxes = parts; boxes <= rows; boxes += parts)
        if (rows % boxes == 0 && rows / boxes <= MAX_BOX_WIDTH &&
            (boxes == 1 || rows / boxes % SWIZZLE_ROWS == 0))
            return rows / boxes;
    return 0;
}

const char *tma_obstacle(const Op *load, const Op *buffer) {
    if (access_contiguous_axis(load) < 0) return "it does not run along the tensor's last dimension";
    if (access_contiguous_axis(load) != buffer->at.axis)
        return "the matrix unit takes this type only contiguous along K; transpose the tensor";
    if (!buffer->at.swizzle || access_type(load).shape[buffer->at.axis] % buffer_strip_elements(buffer))
        return "its rows are too few, or no multiple of 32 bytes";
    if (!access_tensor(load)->at.aligned) return "its rows are not known to be aligned to 16 bytes";
    return access_rank(load) > MAX_TMA_RANK ? "the tensor has more than 5 dimensions" : NULL;
}

// Why TMA cannot fill the buffer, or else NULL and the box.
static const char *find_box(const Op *load, const Op *buffer, IntList *box) {
    Type type = access_type(load);
    int rank = access_rank(load), axes = 0;
    const char *obstacle = tma_obstacle(load, buffer);
    if (obstacle) return obstacle;
    if (access_gathers(load)) return "it gathers rows that are not known to come in runs of 8 or more";
    box->count = rank;
    for (int d = 0; d < rank; d++) {
        int width = access_width(load, d), axis = load->at.axes.items[d];
        if (axis >= 0 && axis != axes++) return "its axes are not in the tensor's order";
        box->items[d] = d == rank - 1    ? buffer_strip_elements(buffer)
                        : type.rank == 2 ? box_rows(width, 1)
                                         : width;
        if (!box->items[d] || box->items[d] > MAX_BOX_WIDTH) return "it has more than 256 rows";
    }
    return axes == type.rank ? NULL : "it repeats elements";
}

bool divide_boxes(Scheduler *s, Op *copy, int parts) {
    Value **map = &copy->operands.items[copy->operands.count - 1];
    IntList box = (*map)->op->at.box;
    int boxes = 1;
    for (int d = 0; d < box.count; d++) boxes *= access_width(copy, d) / box.items[d];
    if (boxes % parts == 0) return true;
    if (access_type(copy).rank != 2) return false;
    for (int d = 0; d < box.count - 1; d++)
        if (copy->at.axes.items[d] >= 0 && !(box.items[d] = box_rows(access_width(copy, d), parts)))
            return false;
    Value *divided = tensor_map_for(s, operand(copy, 0), box, (*map)->op->at.swizzle);
    if (divided) *map = divided;
    return divided;
}

// ---- When TMA does what a load does

// Whether the access's `end` along a dimension provably cuts nothing from the tile that the tensor has.
static bool end_is_natural(Scheduler *s, const Op *access, int dimension) {
    const Value *index = access_index(access, dimension), *end = access_end(access, dimension);
    const Value *edge = operand(access_tensor(access), dimension);
    int width = access_width(access, dimension);
    if (end == edge) return true;
    // If `index` and `end` are both multiples of the width, a tile that starts before `end` lies wholly
    // before it.
    if (!facts_ordered(s->facts, index, 1, end) || facts_of(s->facts, index).multiple % width) return false;
    const Op *span = defined_by(end, OP_SPAN_END);
    if (!span) return facts_of(s->facts, end).multiple % width == 0;
    return operand(span, 1) == edge && span->at.width % width == 0 &&
           facts_of(s->facts, operand(span, 0)).multiple % width == 0;
}

// `holds` is NULL for true.
static Value *and_also(Builder *b, Value *holds, Value *condition) {
    return holds ? build_binary(b, OP_AND, holds, condition) : condition;
}

static Value *is_aligned(Scheduler *s, Builder *b, Value *holds, Value *x, int elements) {
    if (facts_of(s->facts, x).multiple >= elements) return holds;
    return and_also(b, holds, build_with_int(b, OP_EQ, build_with_int(b, OP_AND, x, elements - 1), 0));
}

// TMA needs an aligned start, and minds only the tensor's own edge. A store may not start before the tensor,
// and is clipped in whole units of 16 bytes.
Value *tma_condition(Scheduler *s, Builder *b, const Op *access) {
    int last = access_rank(access) - 1, elements = elements_in(access_type(access).element, TMA_ALIGNMENT);
    bool stores = access->code == OP_STORE;
    Value *holds = is_aligned(s, b, NULL, access_index(access, last), elements);
    if (stores) holds = is_aligned(s, b, holds, operand(access_tensor(access), last), elements);
    for (int d = 0; d <= last; d++) {
        Value *index = access_index(access, d);
        if (stores && access->at.axes.items[d] >= 0 && facts_of(s->facts, index).min < 0)
            holds = and_also(b, holds, build_binary(b, OP_LE, build_int(b, index->type.element, 0), index));
        if (!(stores || access->at.exact >> d & 1) || end_is_natural(s, access, d)) continue;
        Value *end = build_cast(b, access_end(access, d), I64);
        Value *past = build_with_int(b, OP_ADD, build_cast(b, index, I64), access_width(access, d));
        Value *seen = build_binary(b, OP_MIN, past, build_cast(b, operand(access_tensor(access), d), I64));
        holds = and_also(b, holds, build_binary(b, OP_LE, seen, end));
    }
    return holds;
}

// ---- Copies

static Op *build_copy_by(Builder *b, const Op *load, Value *view, Engine engine) {
    Op *copy = build_op(b, OP_COPY, load->operands.count, load->operands.items);
    add_operand(b->kernel, copy, view);
    copy->at = (Attributes){.axes = load->at.axes, .exact = load->at.exact, .engine = engine};
    return copy;
}

Op *build_tma_copy(Builder *b, const Op *load, Value *view, Value *map) {
    Op *copy = build_copy_by(b, load, view, ENGINE_TMA);
    add_operand(b->kernel, copy, map);
    return copy;
}

// A thread holds the indices of its own rows, so the swizzle must keep its vector in that row. All warps
// together write `bytes` at once.
static bool gathers_by_chunks(const Op *load, const Op *buffer, int bytes) {
    Type type = access_type(load);
    return buffer->at.axis == 1 && buffer->at.swizzle == WIDEST_SWIZZLE &&
           type.shape[0] * WIDEST_SWIZZLE % bytes == 0 &&
           type.shape[1] % buffer_strip_elements(buffer) == 0 && is_power_of_two(type.shape[0]) &&
           !is_tile(access_index(load, access_rank(load) - 1));
}

static Engine threads_engine(const Scheduler *s, const Op *load, const Op *buffer, Engine best, int warps) {
    // Where each thread starts its own copies, it can test for alignment at run time.
    int elements =
        s->target->async_chunk ? access_vector_elements(s->facts, load) : access_possible_elements(load);
    int bytes = (int)bytes_for(access_type(load).element, elements);
    bool in_background = best != ENGINE_THREADS && access_contiguous_axis(load) == buffer->at.axis;
    int chunk = s->target->async_chunk, strip_bytes = buffer_rows(buffer) * buffer->at.swizzle;
    if (chunk &&
        (!access_tensor(load)->at.aligned || access_type(load).rank != 2 || !strip_bytes ||
         strip_bytes % chunk || (access_gathers(load) && !gathers_by_chunks(load, buffer, chunk * warps))))
        return ENGINE_THREADS;
    return in_background && (s->target->async_sizes & (unsigned)bytes) ? ENGINE_ASYNC : ENGINE_THREADS;
}

void build_copy(Scheduler *s, Builder *b, const Op *load, Value *view, Engine best) {
    if (!access_covers_bytes(s->facts, load)) internal_error("a copy would move parts of bytes");
    if (best == ENGINE_TMA && access_gathers(load) && copy_in_runs(s, b, load, view)) return;
    const Op *buffer = operand(view->op, 0)->op;
    Engine fallback = threads_engine(s, load, buffer, best, warps_at(b->before));
    IntList box = {0};
    const char *obstacle = best == ENGINE_TMA ? find_box(load, buffer, &box) : NULL;
    Value *map =
        best == ENGINE_TMA && !obstacle ? tensor_map_for(s, operand(load, 0), box, buffer->at.swizzle) : NULL;
    if (!map) {
        if (best == ENGINE_TMA)
            diag_remark(s->kernel->cx, load->loc, "this load of '%s' does not use TMA: %s",
                        tensor_name(s->kernel, load),
                        obstacle ? obstacle : "the entry has no room for another tensor map");
        build_copy_by(b, load, view, fallback);
        return;
    }
    Builder fast = *b;
    Value *condition = tma_condition(s, b, load);
    if (condition) {
        diag_remark(
            s->kernel->cx, load->loc,
            "this load of '%s' uses TMA only on trips that start at a multiple of 16 bytes and do not end "
            "inside the tensor",
            tensor_name(s->kernel, load));
        Op *branch = build_if(b, condition);
        Builder slow = builder_at_end(b, branch->regions[1]);
        build_copy_by(&slow, load, view, fallback);
        fast = builder_at_end(b, branch->regions[0]);
    }
    build_tma_copy(&fast, load, view, map);
}

Value *load_instead(Kernel *kernel, Op *copy) {
    Builder b = builder_before(kernel, copy);
    int axis = access_contiguous_axis(copy), in_buffer = operand(view_of(copy)->op, 0)->op->at.axis;
    Value *tile =
        build_value(&b, OP_LOAD, access_type(copy), 1 + 2 * access_rank(copy), copy->operands.items);
    tile->op->at = (Attributes){.axes = copy->at.axes,
                                .exact = copy->at.exact,
                                .transposed = tile->type.rank == 2 && axis >= 0 && axis != in_buffer};
    op_remove(copy);
    return tile;
}
