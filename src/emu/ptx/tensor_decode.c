// Decodes tcgen05 [PTX 9.7.16]. Sparse and weight-stationary products, tcgen05.shift, and the copies that
// serve it or that decompress are left out, so a module that has them is refused.
#include "decode.h"
#include "tensor_memory.h"

enum { MOST_REGISTERS = 128, MOST_SCALE = 15 };

static void need_tensor_memory(Decoder *d) {
    if (!d->is_specific || d->sm / 10 != 10) ptx_fail(d, "only sm_100a has tensor memory");
}

// The handlers find the group in `count`.
static void need_group(Decoder *d) {
    need_tensor_memory(d);
    d->inst.count = (uint8_t)(1 + ptx_need(d, "cta_group::1 cta_group::2"));
    if (d->cta_group && d->cta_group != d->inst.count)
        ptx_fail(d, "a kernel must use one cta_group throughout");
    d->cta_group = d->inst.count;
}

static void read_tensor_address(Decoder *d, const Term *brackets) {
    if (brackets->kind != TERM_ADDRESS || brackets->items.count != 1)
        ptx_fail(d, "expected a tensor memory address");
    Term base = *brackets->items.first;
    uint64_t offset = base.kind == TERM_NAME ? base.value : 0;
    base.value -= offset;
    Value address = ptx_source(d, &base, PTX_B32);
    ptx_input(d, offset ? ptx_helper(d, INT_ADD, TYPE_U32, address, ptx_constant(d, offset, 1)) : address);
}

static void decode_alloc(Decoder *d, int variant UNUSED) {
    need_group(d);
    ptx_need_aligned(d);
    ptx_need(d, "b32");
    ptx_read_address(d, ptx_take(d, "shared::cta") ? SPACE_SHARED : SPACE_GENERIC);
    ptx_read(d, PTX_B32);
    d->inst.write_site = ptx_site(d, (Site){.writes = true});
    ptx_protocol(d, tensor_allocate);
}

static void decode_dealloc(Decoder *d, int variant UNUSED) {
    need_group(d);
    ptx_need_aligned(d);
    ptx_need(d, "b32");
    ptx_read(d, PTX_B32);
    ptx_read(d, PTX_B32);
    ptx_protocol(d, tensor_free);
}

static void decode_relinquish(Decoder *d, int variant UNUSED) {
    need_group(d);
    ptx_need_aligned(d);
    ptx_protocol(d, tensor_relinquish);
}

static void decode_fence(Decoder *d, int after) {
    need_tensor_memory(d);
    ptx_protocol(d, after ? tensor_fence_after : tensor_fence_before);
}

static void decode_wait(Decoder *d, int queue) {
    need_tensor_memory(d);
    ptx_need_aligned(d);
    d->inst.queue = (uint8_t)queue;
    ptx_protocol(d, tensor_wait);
}

static void decode_access(Decoder *d, int queue) {
    static const int registers_of[] = {[SHAPE_32X32] = 1,
                                       [SHAPE_16X32_TWICE] = 1,
                                       [SHAPE_16X64] = 1,
                                       [SHAPE_16X128] = 2,
                                       [SHAPE_16X256] = 4};
    bool stores = queue == QUEUE_TENSOR_STORE;
    need_tensor_memory(d);
    ptx_need_aligned(d);
    ptx_need(d, "b32");
    d->inst.op = (uint8_t)ptx_need(d, "32x32b 16x32bx2 16x64b 16x128b 16x256b");
    int registers = registers_of[d->inst.op] << ptx_need(d, "x1 x2 x4 x8 x16 x32 x64 x128");
    if (registers > MOST_REGISTERS) ptx_fail(d, "a fragment has at most %d registers", MOST_REGISTERS);
    if (ptx_take(d, stores ? "unpack::16b" : "pack::16b")) d->inst.mode |= MODE_PACKED;

    if (!stores) ptx_write_vector(d, PTX_B32, registers);
    read_tensor_address(d, ptx_operand(d));
    if (d->inst.op == SHAPE_16X32_TWICE) d->inst.offset = ptx_immediate(d, 0, TENSOR_COLUMNS);
    if (stores) ptx_read_vector(d, PTX_B32, registers);
    *(stores ? &d->inst.write_site : &d->inst.read_site) = ptx_site(d, (Site){.writes = stores});
    d->inst.queue = (uint8_t)queue;
    d->inst.needed = 1;
    d->inst.flags |= INST_LISTED;
    ptx_effect(d, stores ? tensor_store : tensor_load);
}

static void decode_product(Decoder *d, int variant UNUSED) {
    need_group(d);
    d->inst.op = (uint8_t)ptx_need(d, PTX_KINDS);
    if (d->inst.op == KIND_I8 && d->sm == 103) ptx_fail(d, "sm_103a has no such products of integers");
    d->inst.from = (uint8_t)ptx_take_runs(d, d->inst.op);
    read_tensor_address(d, ptx_operand(d));
    const Term *a = ptx_operand(d);
    if (a->kind == TERM_ADDRESS) {
        d->inst.mode |= MODE_A_IN_TENSOR;
        read_tensor_address(d, a);
        ptx_input(d, ptx_constant(d, 0, 1));
    } else {
        ptx_input(d, ptx_source(d, a, PTX_B64));
    }
    ptx_read(d, PTX_B64);
    ptx_read(d, PTX_B32);

    // The scales, or the optional mask of lanes, come before the predicate in the text, but last among the
    // inputs.
    const Term *scales[2] = {0};
    for (int side = 0; d->inst.from && side < 2; side++) scales[side] = ptx_operand(d);
    const Term *mask = !d->inst.from && d->operand && d->operand->kind == TERM_VECTOR ? ptx_operand(d) : NULL;
    ptx_read(d, PTX_PREDICATE);
    for (int side = 0; d->inst.from && side < 2; side++) read_tensor_address(d, scales[side]);
    if (mask) ptx_input_vector(d, mask, PTX_B32, TENSOR_LANES / 32 * d->inst.count);
    if (d->operand && d->inst.op <= KIND_TF32) d->inst.offset = ptx_immediate(d, 0, MOST_SCALE);

    d->inst.queue = QUEUE_PRODUCT;
    d->inst.read_site = ptx_site(d, (Site){.async_proxy = true});
    d->inst.write_site = ptx_site(d, (Site){.writes = true});
    d->inst.needed = d->inst.in_count;
    ptx_effect(d, tensor_product);
}

static void decode_copy(Decoder *d, int variant UNUSED) {
    need_group(d);
    int size = ptx_need(d, "128x256b 128x128b 64x128b 32x128b");
    d->inst.op = (uint8_t)(size <= COPY_PLAIN      ? size
                           : size == COPY_TO_02_13 ? size + ptx_need(d, "warpx2::02_13 warpx2::01_23")
                                                   : COPY_TO_ALL + ptx_need(d, "warpx4"));
    read_tensor_address(d, ptx_operand(d));
    ptx_read(d, PTX_B64);
    d->inst.queue = QUEUE_PRODUCT;
    d->inst.read_site = ptx_site(d, (Site){.async_proxy = true});
    d->inst.write_site = ptx_site(d, (Site){.writes = true});
    d->inst.needed = d->inst.in_count;
    ptx_effect(d, tensor_copy);
}

static void decode_commit(Decoder *d, int variant UNUSED) {
    need_group(d);
    ptx_need(d, "mbarrier::arrive::one");
    ptx_need(d, "b64");
    ptx_read_address(d, ptx_take(d, "shared::cluster") ? SPACE_CLUSTER : SPACE_GENERIC);
    if (ptx_take(d, "multicast::cluster")) ptx_read(d, PTX_TYPE(TYPE_U16));
    d->inst.queue = QUEUE_PRODUCT;
    d->inst.read_site = ptx_site(d, (Site){0});
    d->builder.kernel->uses_signals = true;
    d->inst.needed = (uint16_t)emu_address_slots(&d->inst);
    d->inst.flags |= INST_LISTED;
    ptx_effect(d, tensor_commit);
}

const Opcode ptx_tensor_opcodes[] = {
    {"tcgen05.alloc", decode_alloc, 0, 100},
    {"tcgen05.dealloc", decode_dealloc, 0, 100},
    {"tcgen05.relinquish_alloc_permit", decode_relinquish, 0, 100},
    {"tcgen05.fence::before_thread_sync", decode_fence, false, 100},
    {"tcgen05.fence::after_thread_sync", decode_fence, true, 100},
    {"tcgen05.wait::ld", decode_wait, QUEUE_TENSOR_LOAD, 100},
    {"tcgen05.wait::st", decode_wait, QUEUE_TENSOR_STORE, 100},
    {"tcgen05.ld", decode_access, QUEUE_TENSOR_LOAD, 100},
    {"tcgen05.st", decode_access, QUEUE_TENSOR_STORE, 100},
    {"tcgen05.mma", decode_product, 0, 100},
    {"tcgen05.cp", decode_copy, 0, 100},
    {"tcgen05.commit", decode_commit, 0, 100},
    {0},
};
