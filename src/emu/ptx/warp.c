// Instructions in which the lanes of a warp exchange values [PTX 9.7.9.6, 9.7.13.9 to 9.7.13.14].
#include "decode.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT };

static uint32_t members_of(const Inst *inst, const Operands *io, int lane) {
    return io->in[inst->in_count - 1][lane] & (uint32_t)io->active;
}

// A lane that takes no part gives garbage.
static void shuffle(const Inst *inst, const Operands *io) {
    uint32_t garbage;
    emu_fill_garbage((uint8_t *)&garbage, sizeof garbage);
    EACH_LANE(lane, WARP_LANES) {
        int amount = (int)(io->in[1][lane] & 31), clamp = (int)(io->in[2][lane] & 31),
            segment = (int)(io->in[2][lane] >> 8 & 31);
        int limit = (lane & segment) | (clamp & ~segment);
        int source = inst->op == SHUFFLE_UP          ? lane - amount
                     : inst->op == SHUFFLE_DOWN      ? lane + amount
                     : inst->op == SHUFFLE_BUTTERFLY ? lane ^ amount
                                                     : (lane & segment) | (amount & ~segment);
        bool in_range = inst->op == SHUFFLE_UP ? source >= limit : source <= limit;
        if (!in_range) source = lane;
        io->out[0][lane] = io->active >> source & 1 ? io->in[0][source] : garbage;
        if (inst->out_count > 1) io->out[1][lane] = in_range;
    }
}

static void vote(const Inst *inst, const Operands *io) {
    uint32_t all_votes = (uint32_t)emu_nonzero_lanes(io->in[0], WARP_LANES);
    EACH_LANE(lane, WARP_LANES) {
        uint32_t members = members_of(inst, io, lane), votes = all_votes & members;
        uint32_t results[] = {votes == members, votes != 0, votes == members || !votes, votes};
        io->out[0][lane] = results[inst->op];
    }
}

static void match(const Inst *inst, const Operands *io) {
    const uint32_t *low = io->in[0], *high = io->in[inst->in_count - 2];
    EACH_LANE(lane, WARP_LANES) {
        uint32_t members = members_of(inst, io, lane), same = 0;
        EACH_ACTIVE(other, members)
            same |= (uint32_t)(low[other] == low[lane] && high[other] == high[lane]) << other;
        io->out[0][lane] = inst->op == VOTE_ANY || same == members ? same : 0;
        if (inst->out_count > 1) io->out[1][lane] = same == members;
    }
}

static void reduce(const Inst *inst, const Operands *io) {
    uint32_t reduced = 0, result = 0, mask = inst->mode & MODE_ABS ? INT32_MAX : UINT32_MAX;
    EACH_LANE(lane, WARP_LANES) {
        uint32_t members = members_of(inst, io, lane);
        if (members && members != reduced) {
            result = io->in[0][first_lane(members)] & mask;
            EACH_ACTIVE(other, members & (members - 1))
                result = (uint32_t)emu_combine(inst->op, inst->type, false, result, io->in[0][other] & mask);
            EACH_ACTIVE(other, inst->mode & MODE_NAN ? members : 0)
                if ((io->in[0][other] & INT32_MAX) > 0x7F800000) result = INT32_MAX;
            reduced = members;
        }
        io->out[0][lane] = result;
    }
}

static void elect(const Inst *inst, const Operands *io) {
    EACH_LANE(lane, WARP_LANES) {
        int leader = first_lane(members_of(inst, io, lane) | lane_bit(WARP_LANES));
        io->out[0][lane] = (uint32_t)leader;
        if (inst->out_count > 1) io->out[1][lane] = lane == leader;
    }
}

static void active_mask(const Inst *inst UNUSED, const Operands *io) {
    EACH_LANE(lane, WARP_LANES) io->out[0][lane] = (uint32_t)io->active;
}

// ---- Decoding

// A word, and perhaps |predicate.
static void write_word_and_flag(Decoder *d) {
    const Term *result = ptx_operand(d);
    bool is_pair = result->kind == TERM_PAIR;
    ptx_output_vector(d, is_pair ? result->items.first : result, PTX_B32, 1);
    if (is_pair) ptx_output_vector(d, result->items.last, PTX_PREDICATE, 1);
}

static void finish_collective(Decoder *d, Compute compute) {
    ptx_need(d, "sync");
    ptx_read(d, PTX_B32);
    d->inst.flags |= INST_MEMBERS | INST_CROSS_LANE;
    ptx_compute(d, compute);
}

static void decode_shuffle(Decoder *d, int variant UNUSED) {
    d->inst.op = (uint8_t)ptx_need(d, "up down bfly idx");
    ptx_need(d, "b32");
    write_word_and_flag(d);
    for (int i = 0; i < 3; i++) ptx_read(d, PTX_B32);
    finish_collective(d, shuffle);
}

static void decode_vote(Decoder *d, int variant UNUSED) {
    d->inst.op = (uint8_t)ptx_need(d, "all any uni ballot");
    ptx_write(d, ptx_need(d, "pred b32") ? PTX_B32 : PTX_PREDICATE);
    ptx_read(d, PTX_PREDICATE);
    finish_collective(d, vote);
}

static void decode_match(Decoder *d, int variant UNUSED) {
    d->inst.op = (uint8_t)ptx_need(d, "all any");
    write_word_and_flag(d);
    ptx_read(d, ptx_need(d, "b32 b64") ? PTX_B64 : PTX_B32);
    finish_collective(d, match);
}

static void decode_reduce(Decoder *d, int variant UNUSED) {
    static const ValueType types[] = {TYPE_U32, TYPE_U32, TYPE_S32, TYPE_F32};
    d->inst.op = ptx_take_reduction(d);
    d->inst.type = types[ptx_need(d, "b32 u32 s32 f32")];
    if (d->inst.type == TYPE_F32) {
        if (d->sm / 10 != 10) ptx_fail(d, "this needs sm_100a");
        d->inst.mode = (ptx_take(d, "abs") ? MODE_ABS : 0) | (ptx_take(d, "NaN") ? MODE_NAN : 0);
    }
    ptx_write(d, PTX_B32);
    ptx_read(d, PTX_B32);
    finish_collective(d, reduce);
}

static void decode_elect(Decoder *d, int variant UNUSED) {
    write_word_and_flag(d);
    finish_collective(d, elect);
}

static void decode_active_mask(Decoder *d, int variant UNUSED) {
    ptx_need(d, "b32");
    ptx_write(d, PTX_B32);
    ptx_compute(d, active_mask);
}

const Opcode ptx_warp_opcodes[] = {
    {"shfl", decode_shuffle, 0, 0},
    {"vote", decode_vote, 0, 0},
    {"match", decode_match, 0, 70},
    {"redux", decode_reduce, 0, 80},
    {"elect", decode_elect, 0, 90},
    {"activemask", decode_active_mask, 0, 0},
    {0},
};
