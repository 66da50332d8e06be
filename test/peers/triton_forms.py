"""Gluon kernels that each force one form of an instruction.

One side of every hand-over uses ordinary loads and stores, at addresses that Triton computes, so a
misread layout cannot cancel out. Each kernel is one block of four warps.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import cdna4
from triton.experimental.gluon.language.nvidia import ampere, blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.constexpr_function
def plain_layout(rank, run=1):
    """Threads along the last axes, `run` elements each."""
    lanes = [1] * (rank - 2) + [4, 8] if rank > 1 else [32]
    warps = [1] * (rank - 2) + [4, 1] if rank > 1 else [4]
    return gl.BlockedLayout([1] * (rank - 1) + [run], lanes, warps, list(range(rank))[::-1])


@gluon.jit
def dense(base, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    """Pointers to a whole row-major matrix."""
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))
    return base + (rows[:, None] * COLUMNS + columns[None, :])


@gluon.jit
def stage(base, ROWS: gl.constexpr, COLUMNS: gl.constexpr, SWIZZLE: gl.constexpr, TRANSPOSED: gl.constexpr):
    """A copy of a matrix in shared memory."""
    element: gl.constexpr = base.dtype.element_ty
    layout: gl.constexpr = gl.NVMMASharedLayout(SWIZZLE, element.primitive_bitwidth, 2, TRANSPOSED)
    values = gl.load(dense(base, ROWS, COLUMNS, plain_layout(2)))
    return gl.allocate_shared_memory(element, [ROWS, COLUMNS], layout, values)


@gluon.jit
def new_barrier():
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, 1)
    return barrier


@gluon.jit
def warpgroup_product(
    a,
    b,
    c,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    A_FROM: gl.constexpr,
    A_SWIZZLE: gl.constexpr,
    B_FROM: gl.constexpr,
    B_SWIZZLE: gl.constexpr,
):
    """C = A @ B by wgmma. An operand comes from "k" or "mn"-major shared memory, A also "reg"."""
    bits: gl.constexpr = a.dtype.element_ty.primitive_bitwidth
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, N, 256 // bits])
    if A_FROM == "reg":
        left = gl.load(dense(a, M, K, gl.DotOperandLayout(0, layout, 32 // bits)))
    else:
        left = stage(a, M, K, A_SWIZZLE, A_FROM == "mn")
    right = stage(b, K, N, B_SWIZZLE, B_FROM == "k")
    hopper.fence_async_shared()
    gl.barrier()
    acc = hopper.warpgroup_mma(left, right, gl.zeros([M, N], c.dtype.element_ty, layout), is_async=True)
    gl.store(dense(c, M, N, layout), hopper.warpgroup_mma_wait(0, (acc,)))


@gluon.jit
def tensor_memory_product(
    a,
    b,
    c,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    A_FROM: gl.constexpr,
    A_SWIZZLE: gl.constexpr,
    B_FROM: gl.constexpr,
    B_SWIZZLE: gl.constexpr,
    SHAPE: gl.constexpr,
):
    """C += A @ B by tcgen05.mma. A may come from "tmem". C moves in fragments of SHAPE."""
    element: gl.constexpr = a.dtype.element_ty
    total: gl.constexpr = c.dtype.element_ty
    if A_FROM == "tmem":
        packed: gl.constexpr = blackwell.TensorMemoryLayout((M, K), 1)
        left = blackwell.allocate_tensor_memory(element, [M, K], packed)
        left.store(gl.load(dense(a, M, K, left.get_reg_layout())))
    else:
        left = stage(a, M, K, A_SWIZZLE, A_FROM == "mn")
    right = stage(b, K, N, B_SWIZZLE, B_FROM == "k")
    cells: gl.constexpr = blackwell.TensorMemoryLayout((M, N), 32 // total.primitive_bitwidth)
    acc = blackwell.allocate_tensor_memory(total, [M, N], cells)
    layout: gl.constexpr = acc.get_reg_layout(instr_variant=SHAPE)
    acc.store(gl.load(dense(c, M, N, layout)))
    done = new_barrier()
    hopper.fence_async_shared()
    gl.barrier()
    blackwell.tcgen05_mma(left, right, acc)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    gl.store(dense(c, M, N, layout), acc.load(layout))


@gluon.jit
def warp_product(
    a,
    b,
    c,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    A_FROM: gl.constexpr,
    A_SWIZZLE: gl.constexpr,
    B_FROM: gl.constexpr,
    B_SWIZZLE: gl.constexpr,
):
    """C = A @ B by ldmatrix and mma.sync. Small shapes get the narrow forms of ldmatrix."""
    per_register: gl.constexpr = 32 // a.dtype.element_ty.primitive_bitwidth
    layout: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [4, 1], [16, 8])
    left = stage(a, M, K, A_SWIZZLE, A_FROM == "mn")
    right = stage(b, K, N, B_SWIZZLE, B_FROM == "k")
    acc = ampere.mma_v2(
        left.load(gl.DotOperandLayout(0, layout, per_register)),
        right.load(gl.DotOperandLayout(1, layout, per_register)),
        gl.zeros([M, N], c.dtype.element_ty, layout),
    )
    gl.store(dense(c, M, N, layout), acc)


@gluon.constexpr_function
def fragment_layout(matrices):
    """Each warp holds `matrices` 8x8 matrices side by side, as ldmatrix delivers them."""
    across = [[0, 8 << bit] for bit in range(matrices.bit_length() - 1)]
    return gl.DistributedLinearLayout(
        [[0, 1], *across],
        [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]],
        [[8, 0], [16, 0]],
        [],
        [32, 8 * matrices],
    )


@gluon.jit
def move_fragments(x, out, MATRICES: gl.constexpr, TRANSPOSED: gl.constexpr, STORE: gl.constexpr):
    """out = x, by ldmatrix or by stmatrix."""
    fragments: gl.constexpr = fragment_layout(MATRICES)
    order: gl.constexpr = [0, 1] if TRANSPOSED else [1, 0]
    source: gl.constexpr = fragments if STORE else plain_layout(2)
    result: gl.constexpr = plain_layout(2) if STORE else fragments
    shared = gl.allocate_shared_memory(
        x.dtype.element_ty,
        [32, 8 * MATRICES],
        gl.SwizzledSharedLayout(1, 1, 1, order),
        gl.load(dense(x, 32, 8 * MATRICES, source)),
    )
    gl.store(dense(out, 32, 8 * MATRICES, result), shared.load(result))


@gluon.jit
def copy_async(x, out, count, RUN: gl.constexpr, SIGNAL: gl.constexpr):
    """out = x[:count] and then zeros, by cp.async. SIGNAL: "group", "arrive" or "noinc"."""
    size: gl.constexpr = 128 * RUN
    at = gl.arange(0, size, plain_layout(1, RUN))
    shared = gl.allocate_shared_memory(x.dtype.element_ty, [size], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    ampere.async_copy.async_load(shared, x + at, at < count)
    if SIGNAL == "group":
        ampere.async_copy.commit_group()
        ampere.async_copy.wait_group(0)
    else:
        done = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
        mbarrier.init(done, 128 if SIGNAL == "noinc" else 1)
        gl.barrier()
        ampere.async_copy.mbarrier_arrive(done, SIGNAL != "noinc")
        if SIGNAL != "noinc":
            gl.barrier()
            mbarrier.arrive(done)
        mbarrier.wait(done, 0)
    gl.store(out + gl.arange(0, size, plain_layout(1)), shared.load(plain_layout(1)))


@gluon.jit
def box_offsets(box):
    """Row-major offsets for a whole box."""
    offsets = gl.arange(0, box.numel, plain_layout(1)).reshape(box.shape)
    return gl.convert_layout(offsets, plain_layout(box.rank))


@gluon.jit
def load_box(tensor, out, START: gl.constexpr):
    """out = the box of `tensor` at START, by TMA."""
    box = gl.allocate_shared_memory(tensor.dtype, tensor.block_type.shape, tensor.layout)
    done = new_barrier()
    mbarrier.expect(done, tensor.block_type.nbytes)
    tma.async_load(tensor, START, done, box)
    mbarrier.wait(done, 0)
    at = box_offsets(box)
    gl.store(out + at, box.load(at.type.layout))


@gluon.jit
def staged_box(tensor, x):
    box = gl.allocate_shared_memory(tensor.dtype, tensor.block_type.shape, tensor.layout)
    box.store(gl.load(x + box_offsets(box)))
    hopper.fence_async_shared()
    gl.barrier()
    return box


@gluon.jit
def store_box(tensor, x, START: gl.constexpr):
    """The box of `tensor` at START = x, by TMA."""
    tma.async_store(tensor, START, staged_box(tensor, x))
    tma.store_wait(0)


@gluon.jit
def add_box(tensor, x, START: gl.constexpr):
    """The box of `tensor` at START += x, by TMA."""
    tma.async_atomic_add(tensor, START, staged_box(tensor, x))
    tma.store_wait(0)


@gluon.constexpr_function
def spread_layout(blocks):
    """As `plain_layout(2)`, in a cluster that splits the tensor by the bases in `blocks`."""
    return gl.BlockedLayout([1, 1], [4, 8], [4, 1], [1, 0], blocks)


@gluon.jit
def place_scales(base, ROWS: gl.constexpr, RUNS: gl.constexpr, BLOCKS: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryScalesLayout(BLOCKS)
    scales = blackwell.allocate_tensor_memory(base.dtype.element_ty, [ROWS, RUNS], layout)
    scales.store(gl.load(dense(base, ROWS, RUNS, scales.get_reg_layout())))
    return scales


@gluon.jit
def scaled_product(
    a,
    a_scales,
    b,
    b_scales,
    c,
    M: gl.constexpr,
    N: gl.constexpr,
    K: gl.constexpr,
    ELEMENT: gl.constexpr,
    RUN: gl.constexpr,
    A_FROM: gl.constexpr,
    BLOCKS: gl.constexpr,
):
    """C = A @ B^T by tcgen05.mma with scales, on one block or a pair. A is in "k"-major shared memory or "tmem"."""
    element: gl.constexpr = a.dtype.element_ty
    BYTES: gl.constexpr = K // 2 if ELEMENT == "e2m1" else K
    SPLIT: gl.constexpr = [[1, 0]] if BLOCKS == 2 else []
    WHOLE: gl.constexpr = [[0, 0]] if BLOCKS == 2 else []
    shared: gl.constexpr = gl.NVMMASharedLayout(128, 8, 2, cga_layout=SPLIT)
    if A_FROM == "tmem":
        packed: gl.constexpr = blackwell.TensorMemoryLayout((M // BLOCKS, BYTES), 1, SPLIT, BLOCKS == 2)
        left = blackwell.allocate_tensor_memory(element, [M, BYTES], packed)
        left.store(gl.load(dense(a, M, BYTES, left.get_reg_layout())))
    else:
        left = gl.allocate_shared_memory(element, [M, BYTES], shared, gl.load(dense(a, M, BYTES, spread_layout(SPLIT))))
    right = gl.allocate_shared_memory(element, [N, BYTES], shared, gl.load(dense(b, N, BYTES, spread_layout(SPLIT))))
    left_scales, right_scales = place_scales(a_scales, M, K // RUN, SPLIT), place_scales(b_scales, N, K // RUN, WHOLE)
    cells: gl.constexpr = blackwell.TensorMemoryLayout((M // BLOCKS, N), 1, SPLIT, BLOCKS == 2)
    acc = blackwell.allocate_tensor_memory(gl.float32, [M, N], cells)
    done = mbarrier.allocate_mbarrier()
    mbarrier.init(done, 1)
    hopper.fence_async_shared(cluster=BLOCKS == 2)
    gl.barrier(cluster=BLOCKS == 2)
    blackwell.tcgen05_mma_scaled(
        left, right.permute((1, 0)), acc, left_scales, right_scales, ELEMENT, ELEMENT, use_acc=False, mbarriers=[done]
    )
    mbarrier.wait(done, 0)
    gl.store(dense(c, M, N, acc.get_reg_layout()), acc.load())


@gluon.jit
def copy_to_tensor_memory(x, out, COLUMNS: gl.constexpr, SWIZZLE: gl.constexpr):
    """out = x, by tcgen05.cp."""
    shared = stage(x, 128, COLUMNS, SWIZZLE, False)
    cells = blackwell.allocate_tensor_memory(
        gl.float32, [128, COLUMNS], blackwell.TensorMemoryLayout((128, COLUMNS), 1)
    )
    done = new_barrier()
    hopper.fence_async_shared()
    gl.barrier()
    blackwell.tcgen05_copy(shared, cells)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    gl.store(dense(out, 128, COLUMNS, cells.get_reg_layout()), cells.load())


@gluon.jit
def quantize(x, scales, out, ROWS: gl.constexpr):
    """Each row of 32 over its scale, as e2m1, by gfx950's conversions."""
    rows: gl.constexpr = gl.BlockedLayout([1, 32], [64, 1], [4, 1], [1, 0])
    single: gl.constexpr = gl.BlockedLayout([1, 1], [64, 1], [4, 1], [1, 0])
    codes = cdna4.scaled_downcast(gl.load(dense(x, ROWS, 32, rows)), gl.load(dense(scales, ROWS, 1, single)), "e2m1")
    gl.store(dense(out, ROWS, 16, codes.type.layout), codes)


@gluon.jit
def gather_to_lds(x, rows, out):
    """out = x[rows], 16 bytes at a time from an address for each lane."""
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [16, 4], [4, 1], [1, 0])
    shared = gl.allocate_shared_memory(gl.float32, [64, 16], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    chosen = gl.load(rows + gl.arange(0, 64, gl.SliceLayout(1, layout)))
    columns = gl.arange(0, 16, gl.SliceLayout(0, layout))
    cdna4.async_copy.global_load_to_shared(shared, x + (chosen[:, None] * 16 + columns[None, :]))
    cdna4.async_copy.commit_group()
    cdna4.async_copy.wait_group(0)
    other: gl.constexpr = gl.BlockedLayout([1, 1], [8, 8], [4, 1], [0, 1])
    gl.store(dense(out, 64, 16, other), shared.load(other))
