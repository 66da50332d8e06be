// The intrinsics that move data between the lanes of a wave.
#include "decoder.h"

#include <string.h>

enum { NO_LANE = 0xFF, KEEP = 0xFE, CROSSING = INST_CROSS_LANE | INST_LISTED };

// Where each lane's result comes from: a lane of the first input, KEEP for its own of the second, or NO_LANE.
typedef struct Routing {
    uint8_t from[WAVE_LANES];
    bool zero_if_missing; // or else it keeps the second input when there is no such lane, or it is idle
} Routing;

static bool is_active(const Operands *io, uint32_t lane) {
    return lane < WAVE_LANES && io->active >> lane & 1;
}

static void route(const Inst *inst, const Operands *io) {
    const Routing *routing = inst->detail;
    EACH_LANE(lane, WAVE_LANES) {
        uint8_t from = routing->from[lane];
        bool keeps = from == KEEP || !routing->zero_if_missing;
        io->out[0][lane] = is_active(io, from) ? io->in[0][from] : keeps ? io->in[1][lane] : 0;
    }
}

static Value each_word(Decoder *d, Inst inst, Value first, Value second) {
    Value result = undefined(d, first.size);
    for (int at = 0; at < first.size; at += 4) {
        int size = (int)min_of(4, first.size - at);
        put(result, at,
            EMIT(d, inst, size, part(first, at, size), second.size > 4 ? part(second, at, size) : second));
    }
    return result;
}

static Value emit_routing(Decoder *d, const Routing *routing, Value source, Value kept) {
    Inst inst = {.compute = route,
                 .detail = arena_copy(&d->module->arena, routing, sizeof *routing),
                 .flags = CROSSING};
    bool keeps = !routing->zero_if_missing || memchr(routing->from, KEEP, WAVE_LANES);
    return each_word(d, inst, source, keeps ? kept : source);
}

// A form of the instruction that calibration tells apart.
static void name_form(Decoder *d, const char *key, const char *value) {
    d->source.text = arena_printf(&d->module->arena, "%s %s=%s", d->source.text, key, value);
}

// ---- DPP [CDNA 13.3.9]. A row is 16 lanes, and a bank 4.

typedef struct DppSource {
    const char *name; // of the control
    int lane;
} DppSource;

static DppSource dpp_source(Decoder *d, int control, int lane) {
    int row = lane & ~15, place = lane & 15, amount = control & 15;
    if (control <= 0xFF) return (DppSource){"quad_perm", (lane & ~3) + (control >> lane % 4 * 2 & 3)};
    if (control > 0x100 && control < 0x110)
        return (DppSource){"row_shl", place + amount < 16 ? lane + amount : NO_LANE};
    if (control > 0x110 && control < 0x120)
        return (DppSource){"row_shr", place >= amount ? lane - amount : NO_LANE};
    if (control > 0x120 && control < 0x130) return (DppSource){"row_ror", row + ((place - amount) & 15)};
    if (control >= 0x150 && control < 0x160) return (DppSource){"row_newbcast", row + amount};
    switch (control) {
    case 0x130: return (DppSource){"wave_shl", lane < 63 ? lane + 1 : NO_LANE};
    case 0x134: return (DppSource){"wave_rol", (lane + 1) & 63};
    case 0x138: return (DppSource){"wave_shr", lane > 0 ? lane - 1 : NO_LANE};
    case 0x13C: return (DppSource){"wave_ror", (lane - 1) & 63};
    case 0x140: return (DppSource){"row_mirror", lane ^ 15};
    case 0x141: return (DppSource){"row_half_mirror", lane ^ 7};
    case 0x142: return (DppSource){"row_bcast15", lane > 15 ? row - 1 : NO_LANE};
    case 0x143: return (DppSource){"row_bcast31", lane > 31 ? 31 : NO_LANE};
    default: refuse(d, "%#x is no DPP control of this GPU", (unsigned)control);
    }
}

// `a` is the operand that is moved. Before it may stand the value that masked lanes keep.
static Value dpp(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Value source = operand(d, call, row->a), kept = row->a ? operand(d, call, 0) : undefined(d, source.size);
    int control = (int)immediate(d, call, row->a + 1);
    uint64_t rows = immediate(d, call, row->a + 2), banks = immediate(d, call, row->a + 3);
    Routing routing = {.zero_if_missing = immediate(d, call, row->a + 4)};
    EACH_LANE(lane, WAVE_LANES) {
        routing.from[lane] = (uint8_t)dpp_source(d, control, lane).lane;
        if (!(rows >> lane / 16 & banks >> lane / 4 % 4 & 1)) routing.from[lane] = KEEP;
    }
    name_form(d, "control", dpp_source(d, control, 0).name);
    return emit_routing(d, &routing, source, kept);
}

// ---- The LDS crossbar [CDNA DS_SWIZZLE_B32, DS_PERMUTE_B32, DS_BPERMUTE_B32]

// The first pattern of each mode. Below them all, a pattern holds masks for and, or and xor.
enum { SWIZZLE_QUAD = 0x8000, SWIZZLE_ROTATE = 0xC000, SWIZZLE_FFT = 0xE000, ROTATES_BACK = 0x400 };

static int swizzle_source(int pattern, int lane) {
    int mask = pattern & 31, second = pattern >> 5 & 31;
    if (pattern >= SWIZZLE_ROTATE)
        return (lane & mask) | ((pattern & ROTATES_BACK ? lane - second : lane + second) & ~mask);
    if (pattern >= SWIZZLE_QUAD) return (lane & ~3) + (pattern >> lane % 4 * 2 & 3);
    return ((lane & mask) | second) ^ pattern >> 10;
}

static Value swizzle(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    int pattern = (int)immediate(d, call, 1) & 0xFFFF;
    if (pattern >= SWIZZLE_FFT) refuse(d, "the FFT mode is not supported");
    Routing routing = {.zero_if_missing = true};
    EACH_LANE(lane, WAVE_LANES)
        routing.from[lane] = (uint8_t)((swizzle_source(pattern, lane) & 31) | (lane & 32));
    name_form(d, "mode", pattern >= SWIZZLE_ROTATE ? "rotate" : pattern >= SWIZZLE_QUAD ? "quad" : "bits");
    return emit_routing(d, &routing, operand(d, call, 0), (Value){0});
}

static void pull(const Inst *inst UNUSED, const Operands *io) {
    EACH_LANE(lane, WAVE_LANES) {
        uint32_t from = io->in[1][lane] / 4 % WAVE_LANES;
        io->out[0][lane] = is_active(io, from) ? io->in[0][from] : 0;
    }
}

static void push(const Inst *inst UNUSED, const Operands *io) {
    EACH_LANE(lane, WAVE_LANES) io->out[0][lane] = 0;
    EACH_ACTIVE(lane, io->active) io->out[0][io->in[1][lane] / 4 % WAVE_LANES] = io->in[0][lane];
}

// `a` is whether the address names the receiver.
static Value permute(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Value address = operand(d, call, 0);
    return each_word(d, (Inst){.compute = row->a ? push : pull, .flags = CROSSING}, operand(d, call, 1),
                     address);
}

// ---- Swapping rows [CDNA V_PERMLANE16_SWAP_B32]

// The odd runs of `offset` lanes in the first input change places with the even ones of the second.
static void swap_runs(const Inst *inst, const Operands *io) {
    int run = (int)inst->offset;
    EACH_LANE(lane, WAVE_LANES) {
        io->out[0][lane] = lane & run ? io->in[1][lane - run] : io->in[0][lane];
        io->out[1][lane] = lane & run ? io->in[1][lane] : io->in[0][lane + run];
    }
}

static Value swap(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    need_whole_wave(d);
    return EMIT(d, ((Inst){.compute = swap_runs, .offset = row->a, .flags = CROSSING}), 8,
                operand(d, call, 0), operand(d, call, 1));
}

// ---- Between a lane and the scalar unit

static void read_lane(const Inst *inst, const Operands *io) {
    int from =
        inst->in_count > 1 ? (int)(io->in[1][first_lane(io->active)] % WAVE_LANES) : first_lane(io->active);
    EACH_LANE(lane, WAVE_LANES) io->out[0][lane] = io->in[0][from];
}

static Value broadcast(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Value lane = LLVMGetNumArgOperands(call) > 1 ? operand(d, call, 1) : (Value){0};
    return each_word(d, (Inst){.compute = read_lane, .flags = INST_CROSS_LANE}, operand(d, call, 0), lane);
}

static Value write_lane(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Value chosen =
        compare_integers(d, COMPARE_EQUAL, TYPE_U32, operand(d, call, 1), preset(d, PRESET_LANE, 0));
    return select_value(d, chosen, operand(d, call, 0), operand(d, call, 2));
}

static void collect_votes(const Inst *inst, const Operands *io) {
    LaneMask votes = 0;
    EACH_ACTIVE(lane, io->active) votes |= (LaneMask)(io->in[0][lane] & 1) << lane;
    for (int i = 0; i < inst->out_count; i++)
        EACH_LANE(lane, WAVE_LANES) io->out[i][lane] = (uint32_t)(votes >> 32 * i);
}

static Value ballot(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Value votes =
        EMIT(d, ((Inst){.compute = collect_votes, .flags = INST_CROSS_LANE}), 8, operand(d, call, 0));
    return resized(d, votes, value_size(d, LLVMTypeOf(call)));
}

// Counts the mask's bits for the lanes below this one, in the half that starts at lane `offset`.
static void count_below(const Inst *inst, const Operands *io) {
    EACH_LANE(lane, WAVE_LANES) {
        uint32_t below = (uint32_t)((lane_bit(lane) - 1) >> inst->offset);
        io->out[0][lane] = (uint32_t)__builtin_popcount(io->in[0][lane] & below) + io->in[1][lane];
    }
}

static Value masked_count(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    return EMIT(d, ((Inst){.compute = count_below, .offset = row->a}), 4, operand(d, call, 0),
                operand(d, call, 1));
}

// ---- Transposing reads of LDS

// Each lane has read 8 bytes, or E elements of `offset` bits. In each group of 16 lanes, item j of lane i is
// element i % E of lane j * (16 / E) + i / E.
static void transpose(const Inst *inst, const Operands *io) {
    int bits = (int)inst->offset, count = 64 / bits;
    EACH_LANE(lane, WAVE_LANES) {
        int place = lane % 16, start = place % count * bits;
        const uint32_t *from = io->in[start / 32] + (lane - place) + place / count;
        uint64_t items = 0;
        for (int j = 0; j < count; j++)
            items |= (uint64_t)(from[j * (16 / count)] >> start % 32 & ((1U << bits) - 1)) << j * bits;
        write_pair(io->out, lane, items);
    }
}

static Value read_transposed(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    if (value_size(d, LLVMTypeOf(call)) != 8) refuse(d, "the result must be 64 bits wide");
    need_whole_wave(d);
    Value bytes = load_bytes(d, call, LLVMGetOperand(call, 0), 8, 8);
    return EMIT(d, ((Inst){.compute = transpose, .offset = row->a, .flags = CROSSING}), 8, bytes);
}

void need_whole_wave(Decoder *d) {
    emit_bare(d, (Inst){.effect = amd_need_whole_wave, .flags = INST_HELPER});
}

const Intrinsic wave_intrinsics[] = {
    {"amdgcn.update.dpp", dpp, 1},
    {"amdgcn.mov.dpp", dpp, 0},
    {"amdgcn.ds.swizzle", swizzle},
    {"amdgcn.ds.bpermute", permute, false},
    {"amdgcn.ds.permute", permute, true},
    {"amdgcn.permlane16.swap", swap, 16, .chips = GFX950},
    {"amdgcn.permlane32.swap", swap, 32, .chips = GFX950},
    {"amdgcn.readfirstlane", broadcast},
    {"amdgcn.readlane", broadcast},
    {"amdgcn.writelane", write_lane},
    {"amdgcn.ballot", ballot},
    {"amdgcn.mbcnt.lo", masked_count, 0},
    {"amdgcn.mbcnt.hi", masked_count, 32},
    {"amdgcn.ds.read.tr16.b64", read_transposed, 16, .chips = GFX950},
    {"amdgcn.ds.read.tr8.b64", read_transposed, 8, .chips = GFX950},
    {"amdgcn.ds.read.tr4.b64", read_transposed, 4, .chips = GFX950},
    {0},
};
