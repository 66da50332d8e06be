// What one op costs, from the target's rates and latencies and a count of the instructions that it lowers to.
#include "heddle/costs.h"

#include "heddle/exchange.h"

#include <math.h>

enum {
    WORD_BYTES = 4,
    SECTOR_BYTES = 32,
    QUARTERS = 4,            // of an SM, each with its own warps and arithmetic
    ACCESS_INSTRUCTIONS = 3, // an address, a bound and the access
    TABLE_CONFLICTS = 4,     // of a warp's random positions, in one bank
    FEW_REGISTERS = 128,
    SCALAR_STALL = 2, // scalars mostly depend on the instruction before
};

const char *pipe_name(Pipe pipe) {
    static const char *const names[PIPE_COUNT] = {
        "vector issue",  "the special-function unit", "the matrix unit",
        "shared memory", "the SM's path to L2",       "L2",
        "memory"};
    return names[pipe];
}

void cost_add(Cost *sum, Cost cost) {
    for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++) sum->busy[pipe] += cost.busy[pipe];
    sum->stall += cost.stall;
    sum->latency = fmax(sum->latency, cost.latency);
}

// The busiest pipe hides a part of the others, and more of them if each quarter has several warps.
double run_cycles(Cost cost, int warps) {
    double most = 0, all = 0;
    for (Pipe pipe = 0; pipe < FIRST_TRANSFER_PIPE; pipe++) {
        double busy = cost.busy[pipe] * (pipe == PIPE_SHARED ? 1 : fmax((double)QUARTERS / warps, 1));
        most = fmax(most, busy);
        all += busy;
    }
    return cost.stall + most + (all - most) * (warps > QUARTERS ? 0.3 : 0.5);
}

double product_cycles(Cost cost) {
    return fmax(cost.busy[PIPE_MATRIX], cost.busy[PIPE_SHARED]);
}

double fill_cycles(const Target *target, int bytes) {
    return target->costs->memory_latency + 2 * target->costs->signal_latency +
           bytes / target->costs->port_bytes;
}

// A spilled word costs a store and a load in each trip, and keeps ptxas from overlapping products. Under a
// low register limit, the assembler spills sooner than the estimate says.
double spill_factor(int needed, int room) {
    return 1 + fmax(needed + (room <= FEW_REGISTERS ? REGISTER_STEP : 0) - room, 0) / 32;
}

// ---- Counting

typedef struct Meter {
    const Target *target;
    const Costs *rates;
    const Op *op;
    int warps;
    Cost cost;
} Meter;

static double bytes_of(Element element, double count) {
    return count * element_bits(element) / 8;
}

static double threads(const Meter *m) {
    return (double)m->warps * m->target->warp_size;
}

static double share_of(const Meter *m, Type type) {
    return ceil((double)type_elements(type) / threads(m));
}

// The elements that each thread holds.
static double elements_of(const Meter *m, const Value *value) {
    return value->layout ? layout_size(value->layout, LEVEL_REGISTER) : share_of(m, value->type);
}

// Counts are of instructions in each thread.
static void issue(Meter *m, double count) {
    m->cost.busy[PIPE_VECTOR] += count * threads(m) / m->rates->vector_rate;
}

static void access_shared(Meter *m, double bytes, int at_once) {
    issue(m, bytes / at_once);
    m->cost.busy[PIPE_SHARED] +=
        bytes * threads(m) * WORD_BYTES / (double)min_of(at_once, WORD_BYTES) / m->rates->shared_bytes;
}

static void meet(Meter *m, double times) {
    m->cost.stall += times * (m->warps > 1 ? m->rates->barrier_latency + 2 * m->warps : 0);
}

// ---- Arithmetic

typedef struct Instructions {
    double plain, special;
} Instructions;

static Instructions instructions_for(const Op *op) {
    Element to = result(op, 0)->type.element, from = operand(op, op->operands.count - 1)->type.element;
    bool packed = element_bits(to) < 32 && to != BOOL;
    switch (op->code) {
    case OP_BITCAST:
    case OP_NEG:
    case OP_ABS: return (Instructions){0};
    case OP_ADD: // An add fuses with a multiplication before it.
    case OP_SUB:
        return (Instructions){
            .plain = (defined_by(operand(op, 0), OP_MUL) || defined_by(operand(op, 1), OP_MUL) ? 0.2 : 1) /
                     (1 + packed)};
    case OP_CAST: return (Instructions){.plain = element_bits(from) == 8 ? 1.5 : packed ? 0.5 : 1};
    case OP_EXP2:
    case OP_LOG2:
    case OP_RSQRT:
    case OP_RECIPROCAL: return (Instructions){1, 1};
    case OP_EXP:
    case OP_LOG: return (Instructions){2, 1};
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV:
    case OP_SQRT: return element_is_float(to) ? (Instructions){4, 0.5} : (Instructions){6, 0};
    case OP_POW: return (Instructions){24, 2};
    default: return op_is(op, ON_REALS) ? (Instructions){12, 1} : (Instructions){.plain = packed ? 0.5 : 1};
    }
}

double instructions_per_element(const Op *op) {
    return instructions_for(op).plain;
}

static void compute(Meter *m, const Op *op, double elements) {
    Instructions each = instructions_for(op);
    int words = (int)ceil_div(element_bytes(operand(op, op->operands.count - 1)->type.element), WORD_BYTES);
    issue(m, elements * each.plain * words);
    m->cost.busy[PIPE_SPECIAL] += elements * each.special * threads(m) / m->rates->special_rate;
}

// A reduction or scan combines within each thread, then among the lanes of a warp, and then among warps.
static void combine(Meter *m) {
    const Op *op = m->op;
    const Value *x = operand(op, 0);
    double results = elements_of(m, result(op, 0)), steps = 2;
    if (x->layout) {
        Layout rest = layout_without(x->layout, op->at.axis);
        results = layout_size(&rest, LEVEL_REGISTER);
        steps = 0;
        EACH_DIGIT(digit, x->layout) steps += digit->level == LEVEL_LANE && digit->axis == op->at.axis;
    }
    double each = elements_of(m, x) * (op->code == OP_SCAN ? 2 : 1) + results * steps;
    EACH_OP(inner, op->regions[0])
        if (op_is(inner, ELEMENTWISE)) compute(m, inner, each);
    access_shared(m, results * steps * op->results.count * WORD_BYTES, WORD_BYTES);
    m->cost.stall += steps * m->rates->shared_latency / 2;
    if (!x->layout || !exchange_bytes(m->target, op).least) return;
    access_shared(m, results * op->results.count * WORD_BYTES * (1 + m->warps / 2.0), WORD_BYTES);
    meet(m, op->at.bytes ? 1 : 2);
    m->cost.stall += 2 * m->rates->shared_latency;
}

// ---- Shared memory

// The bytes that a thread moves with one instruction, to or from memory that is contiguous along an axis.
// Matrix loads and stores serve any layout of 16-bit fragments.
static int vector_bytes(const Value *tile, int axis) {
    if (!tile->layout || (element_bits(tile->type.element) == 16 && tile->type.rank == 2))
        return VECTOR_BYTES;
    return (int)min_of(bytes_for(tile->type.element, layout_run(tile->layout, axis)), VECTOR_BYTES);
}

static void move_tile(Meter *m, const Value *tile, int axis) {
    access_shared(m, bytes_of(tile->type.element, elements_of(m, tile)), vector_bytes(tile, axis));
}

static void exchange(Meter *m) {
    const Value *in = operand(m->op, 0), *out = result(m->op, 0);
    if (!in->layout || !out->layout || !exchange_bytes(m->target, m->op).least) return;
    VEC_EACH(tile, &m->op->operands) move_tile(m, *tile, (*tile)->type.rank - 1);
    move_tile(m, out, out->type.rank - 1);
    meet(m, m->op->at.bytes ? 1 : 2);
    m->cost.stall += 2 * m->rates->shared_latency;
}

static void get_or_put(Meter *m, const Value *tile) {
    const Value *view = operand(m->op, 0);
    if (in_tensor_memory(view)) {
        m->cost.stall += m->rates->tensor_latency;
        m->cost.busy[PIPE_SHARED] += (double)type_bytes(view->type) / m->rates->tensor_bytes;
        return;
    }
    move_tile(m, tile, view->type.rank ? operand(view->op, 0)->op->at.axis ^ view->op->at.transposed : 0);
}

// ---- Global memory

static void transfer(Meter *m) {
    const Op *op = m->op;
    const Costs *rates = m->rates;
    Type type = access_type(op);
    int axis = access_contiguous_axis(op);
    double element = bytes_of(type.element, 1), bytes = (double)type_bytes(type),
           run = axis < 0 ? element : type.shape[axis] * element;
    bool is_atomic = op->code == OP_ATOMIC || op->at.adds;
    double moved = bytes * fmax(SECTOR_BYTES / run, 1) * (is_atomic ? 2 : 1);
    // A short row shares its sectors with the trips around it.
    if (run < SECTOR_BYTES && !is_atomic && !access_gathers(op)) moved = bytes;
    m->cost.busy[PIPE_PORT] = moved / (op_is(op, WRITES) ? rates->store_bytes : rates->port_bytes);
    m->cost.busy[PIPE_L2] = moved / rates->l2_bytes / (double)max_of(op->at.cluster, 1);
    m->cost.busy[PIPE_MEMORY] = moved / rates->memory_bytes / (double)max_of(op->at.sharers, 1);
    m->cost.latency =
        op->at.sharers > 1 ? (rates->l2_latency + rates->memory_latency) / 2 : rates->memory_latency;
    if (op->at.engine == ENGINE_TMA) {
        m->cost.stall += rates->copy_issue * (op->at.width ? type.shape[0] / op->at.width : 1);
        if (op->code != OP_STORE) return;
        move_tile(m, access_extra(op, 0), 1);
        m->cost.stall += 2 * rates->shared_latency;
        return;
    }
    const Value *tile = op->code == OP_COPY   ? NULL
                        : op->code == OP_LOAD ? result(op, 0)
                                              : access_extra(op, 0);
    int most = access_tensor(op)->at.aligned || op->code == OP_COPY ? VECTOR_BYTES : WORD_BYTES;
    if (tile && tile->layout && axis >= 0) run = layout_run(tile->layout, axis) * element;
    double own = (tile ? elements_of(m, tile) : share_of(m, type)) * element,
           at_once = ceil(fmin(run, fmax(most, element)));
    issue(m, ceil(own / at_once) * ACCESS_INSTRUCTIONS);
    m->cost.busy[PIPE_SHARED] += bytes / rates->shared_bytes; // L1 and shared memory have one data path.
    if (op->code == OP_COPY && op->at.engine == ENGINE_THREADS) access_shared(m, own, (int)at_once);
}

// ---- Products

static void multiply_in_registers(Meter *m) {
    const Op *op = m->op;
    const MatrixUnit *unit = product_unit(m->target, op);
    const Layout *accumulator = result(op, 0)->layout;
    Type a = operand(op, 0)->type;
    double each = elements_of(m, result(op, 0)) * a.shape[1];
    if (!unit) {
        issue(m, each * (element_bits(a.element) > 32 ? 2 : 1));
        access_shared(m, bytes_of(a.element, 2 * sqrt(each * a.shape[1])), VECTOR_BYTES);
        return;
    }
    m->cost.busy[PIPE_MATRIX] = each * threads(m) / unit->rate;
    double instructions = each * m->target->warp_size * unit->warps / (unit->m * unit->n * unit->k);
    if (!unit->asynchronous) {
        issue(m, instructions);
        access_shared(m, WORD_BYTES * fragment_registers_for(m->target, op, a.shape[1]), VECTOR_BYTES);
        m->cost.stall += m->rates->product_latency / 2;
        return;
    }
    // Each instruction reads its own rows of A and columns of B.
    int run = layout_reach(accumulator, 1);
    EACH_DIGIT(digit, accumulator)
        if (digit->axis == 1 && digit->level == LEVEL_WARP) run /= digit->extent;
    double rows = each * threads(m) / a.shape[1] / run;
    double elements = rows * a.shape[1] * ((double)run / unit->m + !is_tile(operand(op, 0)));
    m->cost.busy[PIPE_SHARED] = bytes_of(a.element, elements) / m->rates->shared_bytes;
    m->cost.stall = 2.0 * a.shape[1] / unit->k * rows / unit->m;
    m->cost.latency = m->rates->product_latency;
}

static void multiply_in_tensor_memory(Meter *m) {
    const Op *op = m->op;
    const MatrixUnit *unit = product_unit(m->target, op);
    Type a = operand(op, 0)->type, b = operand(op, 1)->type;
    double bands = (double)ceil_div(a.shape[0], unit->m), columns = operand(op, 2)->op->at.width;
    double rows = b.shape[1] + (in_tensor_memory(operand(op, 0)) ? 0 : unit->m);
    m->cost.busy[PIPE_MATRIX] = bands * unit->m * columns * a.shape[1] / unit->rate;
    m->cost.busy[PIPE_SHARED] = bands * rows * bytes_of(a.element, a.shape[1]) / m->rates->shared_bytes;
    m->cost.stall = 4 * bands * a.shape[1] / unit->k;
    m->cost.latency = m->rates->product_latency;
}

Cost op_cost(const Target *target, const Op *op) {
    Meter m = {target, target->costs, op, .warps = warps_at(op)};
    switch (op->code) {
    case OP_ISSUE: multiply_in_registers(&m); break;
    case OP_MULTIPLY: multiply_in_tensor_memory(&m); break;
    case OP_REDUCE:
    case OP_SCAN: combine(&m); break;
    case OP_CONVERT:
    case OP_RESHAPE:
    case OP_SLICE:
    case OP_GATHER:
    case OP_CONCAT: exchange(&m); break;
    case OP_GET: get_or_put(&m, result(op, 0)); break;
    case OP_PUT: get_or_put(&m, operand(op, 1)); break;
    case OP_SCALE:
        get_or_put(&m, NULL);
        get_or_put(&m, NULL);
        issue(&m, share_of(&m, operand(op, 0)->type));
        break;
    case OP_MASK: issue(&m, elements_of(&m, result(op, 0))); break;
    case OP_SYNC: meet(&m, 1); break;
    case OP_MBARRIER_WAIT:
    case OP_ARRIVE:
    case OP_PROXY_FENCE: m.cost.stall = m.rates->barrier_latency; break;
    default:
        if (has_table(op))
            access_shared(&m, TABLE_CONFLICTS * WORD_BYTES * elements_of(&m, access_extra(op, 0)),
                          WORD_BYTES);
        else if (is_access(op))
            transfer(&m);
        if (op_is(op, ELEMENTWISE)) compute(&m, op, elements_of(&m, result(op, 0)));
        if (op_is(op, ELEMENTWISE) && !is_tile(result(op, 0))) m.cost.stall = SCALAR_STALL;
    }
    return m.cost;
}
