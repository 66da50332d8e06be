"""Ways in which a compiler makes a tile kernel slow. Each is a pair of kernels that differ only in that way, and
the clock must find the first slower, and say why."""

from pytest import approx

from emu import cuda
from emu.clock import H100_UNITS, SHARED, estimate, loop, repeat, wait, waits_for, wgmma

REGISTERS = ".reg .f32 %acc<64>, %other<64>, %f<64>; .reg .b32 %w<32>; " + repeat(64, "cvt.rn.f32.u32 %f@i, %t;")
FENCE, COMMIT = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
KEEP = repeat(64, "st.shared.f32 [%own], %f@i;")
TRIPS, TILE_BYTES = 64, 8192
# %d0 is where the block's tiles start, and %d1 a thread's 16 bytes of the first.
TILES = f"mad.wide.u32 %d0, %block, {TRIPS * TILE_BYTES}, %x; mad.wide.u32 %d1, %t, 16, %d0; mov.u32 %r15, room;"
VECTORS = [f"{{%w{4 * i}, %w{4 * i + 1}, %w{4 * i + 2}, %w{4 * i + 3}}}" for i in range(4)]


def pending(groups):
    return f"wgmma.wait_group.sync.aligned {groups};"


def products(count, columns=128, name="acc"):
    return FENCE + repeat(count, wgmma(columns, name)) + COMMIT


def on_all_units(*lines, **shape):
    text = cuda.kernel(REGISTERS, TILES, *lines, before=SHARED)
    return estimate(text, **{"blocks": H100_UNITS, "threads": 128, "shared_bytes": 200 << 10} | shape)


def ring(slots, *use, tile_bytes=TILE_BYTES, shared=False, pairs=False):
    """A thread copies each tile in bulk, `slots` ahead of its use. With `shared`, all blocks read the same tiles."""
    each, suffix, mask = (tile_bytes // 2, ".multicast::cluster", ", 3") if pairs else (tile_bytes, "", "")
    fetch = f"""rem.u32 %r2, %r1, {slots}; mad.lo.u32 %r3, %r2, 8, %tile; mad.lo.u32 %r2, %r2, {tile_bytes}, %r15;
mad.wide.u32 %d1, %r1, {tile_bytes}, {"%x" if shared else "%d0"}; setp.lt.and.u32 %p0, %r1, {TRIPS}, %leader;
mov.u32 %r4, %cluster_ctarank; mad.lo.u32 %r2, %r4, {each}, %r2; mad.wide.u32 %d1, %r4, {each}, %d1;
@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%r3], {tile_bytes};
@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes{suffix} [%r2], [%d1], {each}, [%r3]{mask};"""
    meet = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;" if pairs else "bar.sync 0;"
    return "\n".join(
        [
            loop(slots, "mad.lo.u32 %r3, %slot, 8, %tile; @%leader mbarrier.init.shared.b64 [%r3], 1;", name="slot"),
            meet,
            loop(slots, "mov.b32 %r1, %slot;", fetch, name="slot"),
            loop(
                TRIPS,
                f"rem.u32 %r2, %trip, {slots}; mad.lo.u32 %r3, %r2, 8, %tile; div.u32 %r5, %trip, {slots};",
                "and.b32 %r5, %r5, 1;" + wait("%r3", "%r5"),
                *use,
                f"{meet} add.s32 %r1, %trip, {slots};",
                fetch,
            ),
            meet,
        ]
    )


def test_a_product_that_is_waited_for_at_once_hides_no_arithmetic():
    exponentials = repeat(64, "ex2.approx.ftz.f32 %f@i, %f@i;")
    slow = on_all_units(loop(TRIPS, products(8), pending(0), exponentials), KEEP)
    fast = on_all_units(loop(TRIPS, products(8), exponentials, pending(0)), KEEP)
    assert slow["cycles"] > 1.25 * fast["cycles"] and slow["limit"] == "overlap"
    assert slow["loads"]["matrix"] + slow["loads"]["special"] < 1 < fast["loads"]["matrix"] + fast["loads"]["special"]


def test_a_load_that_is_not_pipelined_waits_for_memory_on_every_trip():
    loads = "".join(f"ld.global.v4.b32 {it}, [%d1+{2048 * i}];" for i, it in enumerate(VECTORS))
    stores = "mad.lo.u32 %r2, %t, 16, %r15;" + "".join(f"st.shared.v4.b32 [%r2], {it};" for it in VECTORS)
    use = products(4, 64) + pending(0)
    slow = on_all_units(loop(TRIPS, loads, stores, "bar.sync 0;", use, f"add.s64 %d1, %d1, {TILE_BYTES};"))
    fast = on_all_units(ring(8, use))
    assert slow["bytes"] == fast["bytes"] and slow["seconds"] > 1.7 * fast["seconds"]
    assert (slow["limit"], fast["limit"]) == ("latency", "memory") and slow["waits"][0]["reason"] == "memory"


def test_each_slot_of_a_ring_helps_until_memory_binds():
    one, two, eight, sixteen = (on_all_units(ring(slots)) for slots in (1, 2, 8, 16))
    assert one["cycles"] > 1.4 * two["cycles"] > 1.5 * eight["cycles"]
    assert sixteen["cycles"] == approx(eight["cycles"], rel=0.05)


def test_a_producer_that_waits_for_its_own_copies_keeps_one_tile_in_flight():
    def gather(ahead):
        copies = repeat(4, "cp.async.cg.shared.global [%r2], [%d1], 16; add.s64 %d1, %d1, 2048;")
        commit = f"cp.async.commit_group; cp.async.wait_group {ahead};"
        return on_all_units("mad.lo.u32 %r2, %t, 16, %r15;", loop(TRIPS, copies, commit), "cp.async.wait_all;")

    slow, fast = gather(0), gather(5)
    assert (
        slow["bytes_in_flight"] <= TILE_BYTES < fast["bytes_in_flight"] / 4 and slow["seconds"] > 1.5 * fast["seconds"]
    )
    assert slow["limit"] == "latency" and slow["waits"][0]["instruction"] == "cp.async.wait_group"


def test_an_operand_that_goes_round_through_registers_loads_shared_memory():
    moves = "mad.lo.u32 %r6, %t, 16, %r15;" + 2 * "".join(
        [*(f"ld.shared.v4.b32 {it}, [%r6];" for it in VECTORS), *(f"st.shared.v4.b32 [%r6], {it};" for it in VECTORS)]
    )
    use = products(8, 64) + pending(0)
    slow = on_all_units(ring(8, moves, "fence.proxy.async.shared::cta; bar.sync 0;", use, shared=True))
    fast = on_all_units(ring(8, use, shared=True))
    assert slow["cycles"] > 1.4 * fast["cycles"] and slow["shared_wavefronts"] > 0 == fast["shared_wavefronts"]
    assert waits_for(slow, "shared") + waits_for(slow, "fence") > 0.2


def test_a_walk_over_all_the_groups_costs_more_than_a_search():
    def find(steps):
        step = "mad.wide.u32 %d1, %trip, 4, %x; ld.global.b32 %r1, [%d1]; setp.gt.s32 %p0, %r1, %block; @%p0 bra FOUND;"
        return on_all_units(loop(steps, step), "FOUND:", loop(8, products(4), pending(1), name="k"), pending(0))

    slow, fast = find(256), find(8)
    assert slow["flops"] == fast["flops"] and slow["cycles"] > 4 * fast["cycles"]
    assert slow["limit"] == "latency" and slow["waits"][0]["instruction"] == "setp.gt.s32"


def test_blocks_that_do_not_share_their_copies_load_l2_twice_as_much():
    use = products(4) + pending(1)
    slow = on_all_units(ring(4, use, tile_bytes=32768, shared=True))
    fast = on_all_units(ring(4, use, tile_bytes=32768, shared=True, pairs=True), cluster=2)
    assert slow["limit"] == "l2" and slow["seconds"] > 1.2 * fast["seconds"]
    assert slow["global_bytes"] == 2 * fast["global_bytes"] and slow["bytes"] == fast["bytes"]


def test_weights_that_are_stored_one_by_one_are_bound_by_shared_memory():
    def widen(stores):
        words = "".join(f"shr.u32 %w{i}, %trip, {i}; xor.b32 %w{i}, %w{i}, %t;" for i in range(16))
        return on_all_units(loop(TRIPS, words, stores, "bar.sync 0;", products(2, 16), pending(1)), threads=256)

    slow = widen(
        "mad.lo.u32 %r2, %t, 16, %r15;" + repeat(16, "st.shared.b16 [%r2], %w@i; st.shared.b16 [%r2+2], %w@i;")
    )
    fast = widen("mad.lo.u32 %r2, %t, 16, %r15;" + "".join(f"st.shared.v4.b32 [%r2], {it};" for it in VECTORS))
    assert slow["limit"] == "shared" and slow["cycles"] > 3 * fast["cycles"]


def test_an_epilogue_is_exposed_unless_another_block_multiplies_meanwhile():
    stores = "mad.wide.u32 %d1, %block, 16384, %yt;" + repeat(32, "st.global.f32 [%d1], %f@i; add.s64 %d1, %d1, 512;")
    epilogue = repeat(64, "ex2.approx.ftz.f32 %f@i, %acc@i;") + stores
    tile = loop(8, products(4), pending(1)), pending(0), epilogue
    slow, fast = (on_all_units(*tile, blocks=8 * H100_UNITS, shared_bytes=kib << 10) for kib in (200, 90))
    assert (slow["resident_blocks"], fast["resident_blocks"]) == (1, 2) and slow["cycles"] > 1.1 * fast["cycles"]
