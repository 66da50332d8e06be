"""Small kernels that keep the rules of PTX, and faults planted in them.

A kernel is a table of named lines. A fault replaces some, and must be reported under every seed.
"""

import re
import subprocess
from dataclasses import dataclass, field

import cuda
import numpy as np
import pytest
from cuda import RESULT

from emu.library import fault

THREAD = np.arange(64)
INIT = "@%leader mbarrier.init.shared.b64 [bar], {};"


def poll(parity, qualifiers="", barrier="bar"):
    wait = f"mbarrier.try_wait.parity{qualifiers}.shared.b64 over, [{barrier}], {parity};"
    return f"{{ .reg .pred over; again: {wait} @!over bra again; }}"


def spin(load):
    return f"{{ .reg .pred zero; again: {load} %r1, [%x]; setp.eq.u32 zero, %r1, 0; @zero bra again; }}"


@dataclass(frozen=True)
class Sound:
    lines: dict
    want: np.ndarray
    faults: dict  # by name: the lines that change, and a pattern for the report
    options: dict = field(default_factory=dict)
    directives: str = ""

    def text(self, changes=None):
        assert (changes or {}).keys() <= self.lines.keys()
        return cuda.kernel(*(self.lines | (changes or {})).values(), directives=self.directives)


EXCHANGE = Sound(
    {
        "write": "st.shared.b32 [%own], %t;",
        "filled": "bar.sync 0;",
        "read": "ld.shared.b32 %v, [%partner];",
        "drained": "bar.sync 0;",
        "again": "st.shared.b32 [%own], 0;",
        "result": RESULT,
    },
    THREAD ^ 32,
    {
        "no barrier": ({"filled": ""}, "race|uninitialized"),
        "overwritten early": ({"drained": ""}, "race.*shared memory"),
        "only the warp synchronizes": ({"drained": "bar.warp.sync -1;"}, "race"),
        "two writers": ({"again": "st.shared.b32 [tile], %t;"}, "race.*a write of.*earlier write"),
        "one byte overlaps": ({"drained": "", "again": "st.shared.b8 [%own + 3], 0;"}, "race"),
        "lanes of one warp": (
            {"filled": "xor.b32 %partner, %own, 4;", "result": ""},
            "race.*\n.*warp (.) lane.*\n.*warp \\1 lane",
        ),
        "too few arrive": ({"filled": "bar.sync 1, 96;"}, "deadlock"),
        "different barriers": ({"filled": "bar.sync %warp, 64;"}, "deadlock"),
        "some lanes skip a barrier": ({"filled": "@!%leader bar.sync 0;"}, "illegal instruction"),
        "never written": ({"write": ""}, "uninitialized.*global store(.|\n)*first read.*ld.shared"),
        "garbage steers": ({"write": "", "result": "setp.eq.u32 %p0, %v, 7; @%p0 trap;"}, "uninitialized.*guard"),
        "garbage is an address": ({"write": "", "result": "ld.shared.b32 %v, [%v];"}, "uninitialized.*address"),
        "past shared memory": ({"read": "ld.shared.b32 %v, [%partner + 8192];"}, "out of bounds.*shared"),
        "past a tensor": ({"result": "st.global.b32 [%yt + 4], %v;"}, "out of bounds.*offset 256 of the 256"),
        "before a tensor": ({"read": "ld.global.b32 %v, [%xt + -4];"}, "out of bounds.*offset -4"),
        "misaligned": ({"read": "ld.shared.v2.b32 {%v, %r0}, [%partner];"}, "misaligned"),
    },
)

MASKED_GARBAGE = Sound(
    {
        "write": "st.shared.b8 [%own], %t;",
        "read": "ld.shared.b32 %r0, [%own];",
        "mask": "and.b32 %v, %r0, 0xFF; selp.b32 %v, %r0, %v, 0;",
        "result": RESULT,
    },
    THREAD,
    {
        "one bit too many": ({"mask": "and.b32 %v, %r0, 0x1FF;"}, "uninitialized"),
        "times a float zero": ({"mask": "mul.f32 %v, %r0, 0f00000000;"}, "uninitialized"),
        "a register never set": ({"mask": "mov.b32 %v, %r1;"}, "uninitialized"),
    },
)

FLAG = Sound(
    {
        "split": "setp.ne.u32 %p0, %block, 0; @%p0 bra reader;",
        "write": "st.global.b32 [%xt + 4], 7;",
        "written": "bar.sync 0;",
        "release": "@%leader st.release.gpu.global.b32 [%x], 1;",
        "rest": "ret; reader:",
        "acquire": spin("ld.acquire.gpu.global.b32"),
        "read": "xor.b32 %r0, %t, 32; mad.wide.u32 %d0, %r0, 4, %x; ld.global.b32 %v, [%d0 + 4];",
        "result": RESULT,
    },
    np.full(64, 7),
    {
        "no wait": ({"acquire": ""}, "race.*global memory"),
        "the other warp is not awaited": ({"written": ""}, "race.*global memory"),
        "relaxed store": ({"release": "@%leader st.relaxed.gpu.global.b32 [%x], 1;"}, "race"),
        "relaxed load": ({"acquire": spin("ld.relaxed.gpu.global.b32")}, "race"),
        "released to the block": ({"release": "@%leader st.release.cta.global.b32 [%x], 1;"}, "race"),
        "acquired from the block": ({"acquire": spin("ld.acquire.cta.global.b32")}, "race"),
        "fence after the flag": ({"release": "@%leader st.relaxed.gpu.global.b32 [%x], 1; fence.sc.gpu;"}, "race"),
        "read as constant": ({"read": "ld.global.nc.b32 %v, [%xt + 4];"}, "race.*read-only"),
        "never released": ({"release": ""}, "deadlock(.|\n)*spins"),
    },
    {"blocks": 2},
)

SMALL_COPIES = Sound(
    {
        "copy": "cp.async.ca.shared.global [%own], [%xt], 4;",
        "commit": "cp.async.commit_group;",
        "next": "cp.async.ca.shared.global [%own + 256], [%xt], 4; cp.async.commit_group;",
        "wait": "cp.async.wait_group 1;",
        "barrier": "bar.sync 0;",
        "read": "ld.shared.b32 %v, [%partner];",
        "result": RESULT,
    },
    THREAD ^ 32,
    {
        "a barrier alone": ({"wait": ""}, "race|uninitialized"),
        "a wait alone": ({"barrier": ""}, "race|uninitialized"),
        "the wait after the barrier": ({"wait": "bar.sync 0;", "barrier": "cp.async.wait_group 1;"}, "race"),
        "one group too many": ({"wait": "cp.async.wait_group 2;"}, "race"),
        "no commit": ({"commit": ""}, "race"),
        "the newest group": ({"read": "ld.shared.b32 %v, [%partner + 256];"}, "race"),
        "predicated off": ({"copy": "@%leader cp.async.ca.shared.global [%own], [%xt], 4;"}, "uninitialized"),
        "source overwritten": ({"barrier": "st.global.b32 [%xt], 0;"}, "race.*global memory"),
        "misaligned": ({"copy": "cp.async.ca.shared.global [%own], [%xt], 8;"}, "misaligned"),
    },
)

# The first warp writes twice, and the second reads each time. `bar` says full, and the word after the data empty.
ARRIVE_FULL, EMPTY = "mbarrier.arrive.shared.b64 _, [bar];", "tile + 1024"
RELEASE_FOR_ALL = f"setp.eq.u32 %p1, %t, 32; @%p1 mbarrier.arrive.shared.b64 _, [{EMPTY}], 32;"
RING = Sound(
    {
        "init": INIT.format(32) + f"@%leader mbarrier.init.shared.b64 [{EMPTY}], 32;",
        "ready": "bar.sync 0;",
        "split": "setp.ne.u32 %p0, %warp, 0; @%p0 bra reader;",
        "fresh": poll(1, barrier=EMPTY),
        "write": "st.shared.b32 [%own], 1;",
        "commit": ARRIVE_FULL,
        "acquire": poll(0, barrier=EMPTY),
        "rewrite": f"st.shared.b32 [%own], 2; {ARRIVE_FULL} ret; reader:",
        "wait": poll(0),
        "read": "ld.shared.b32 %r0, [%partner];",
        "release": f"mbarrier.arrive.shared.b64 _, [{EMPTY}];",
        "wait again": poll(1),
        "result": f"ld.shared.b32 %v, [%partner]; add.u32 %v, %v, %r0; {RESULT}",
    },
    THREAD // 32 * 3,
    {
        "initialization not awaited": ({"ready": ""}, "initializ"),
        "never initialized": ({"init": ""}, "no initialized mbarrier"),
        "overwritten": ({"ready": "@%leader st.shared.b32 [bar], 0; bar.sync 0;"}, "race.*not invalidated"),
        "initialized twice": ({"ready": INIT.format(32) + "bar.sync 0;"}, "race.*not invalidated"),
        "a producer starts at 0": ({"fresh": poll(0, barrier=EMPTY)}, "deadlock"),
        "a consumer starts at 1": ({"wait": poll(1)}, "race|uninitialized|deadlock"),
        "the phase is not flipped": ({"wait again": poll(0)}, "race"),
        "no acquire": ({"acquire": ""}, "race"),
        "no release": ({"release": ""}, "deadlock(.|\n)*arrivals on an mbarrier"),
        "released before the read": (
            {"read": f"mbarrier.arrive.shared.b64 _, [{EMPTY}];", "release": "ld.shared.b32 %r0, [%partner];"},
            "race",
        ),
        "a relaxed arrival": ({"commit": "mbarrier.arrive.relaxed.cta.shared.b64 _, [bar];"}, "race"),
        "one lane releases for all": (
            {"release": RELEASE_FOR_ALL},
            "race.*only another lane",
        ),
        "one lane does not arrive": ({"commit": f"@!%leader {ARRIVE_FULL}"}, "deadlock"),
        "one lane arrives twice": ({"commit": f"{ARRIVE_FULL} @%leader {ARRIVE_FULL}"}, "race.*arrival"),
        "the writer laps the reader": ({"write": "", "read": "", "acquire": ""}, "race"),
        "invalidated in use": ({"acquire": "@%leader mbarrier.inval.shared.b64 [bar];"}, "mbarrier"),
    },
)

EXPECT = "@%leader mbarrier.arrive.expect_tx.shared.b64 _, [bar], {};"
LOAD_BOX = (
    "@%leader cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
    " [tile], [%map, {{{}}}], [bar];"
)
BOX_LOADS = Sound(
    {
        "init": INIT.format(1) + "fence.mbarrier_init.release.cluster; fence.proxy.async; bar.sync 0;",
        "expect": EXPECT.format(256),
        "load": LOAD_BOX.format("0, 31"),
        "wait": poll(0),
        "read": "ld.shared.b32 %r0, [%own];",
        "fence": "fence.proxy.async.shared::cta;",
        "barrier": "bar.sync 0;",
        "refill": EXPECT.format(256) + LOAD_BOX.format("0, -1"),
        "wait again": poll(1),
        "result": f"ld.shared.b32 %v, [%own]; add.u32 %v, %v, %r0; {RESULT}",
    },
    np.concatenate([992 + THREAD[:32], THREAD[:32]]),
    {
        "no wait": ({"wait": "bar.sync 0;"}, "race"),
        "only the bytes in range": ({"expect": EXPECT.format(128)}, "deadlock(.|\n)*more bytes"),
        "too many bytes": ({"expect": EXPECT.format(272)}, "deadlock(.|\n)*bytes on an mbarrier"),
        "bytes after the arrival": (
            {"expect": f"@%leader {ARRIVE_FULL} @%leader mbarrier.expect_tx.shared.b64 [bar], 256;"},
            "race",
        ),
        "a refill with no proxy fence": ({"fence": ""}, "race.*proxy fence is missing"),
        "a fence for the other space": ({"fence": "fence.proxy.async.global;"}, "race.*proxy fence is missing"),
        "a fence by the issuer alone": (
            {"fence": "bar.sync 0;", "barrier": "@%leader fence.proxy.async;"},
            "race.*proxy fence is missing",
        ),
        "a refill with no barrier": ({"barrier": ""}, "race"),
        "the source written with no fence": (
            {"read": "st.global.b32 [%xt], 0; mov.b32 %r0, 0;"},
            "race.*global memory.*proxy fence is missing",
        ),
        "a misaligned start": ({"load": LOAD_BOX.format("2, 0")}, "illegal instruction.*multiple of 16"),
        "an exit in flight": ({"wait again": "", "result": ""}, "race.*exits while a copy"),
    },
)

STORE_BOX = "@%leader cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {{{}}}], [tile];"
# The rows have 30 words, but a store clips only in units of four.
BOX_STORE = Sound(
    {
        "write": "st.shared.b32 [%own], %t;",
        "fence": "fence.proxy.async.shared::cta;",
        "barrier": "bar.sync 0;",
        "store": STORE_BOX.format("0, 0"),
        "commit": "@%leader cp.async.bulk.commit_group;",
        "wait": "@%leader cp.async.bulk.wait_group.read 0;",
        "free": "bar.sync 0;",
        "reuse": "st.shared.b32 [%own], 0;",
    },
    THREAD,
    {
        "no proxy fence": ({"fence": ""}, "race.*proxy fence is missing"),
        "no barrier": ({"barrier": ""}, "race|uninitialized"),
        "the other lanes' fences are not awaited": (
            {"barrier": ""},
            "race.*shared memory at offset 4 .*only another lane",
        ),
        "no commit": ({"commit": ""}, "race"),
        "no wait": ({"wait": ""}, "race.*a write of shared memory"),
        "another thread's wait": ({"wait": "@!%leader cp.async.bulk.wait_group 0;"}, "race"),
        "an exit in flight": ({"wait": "", "reuse": ""}, "race.*exits while a store"),
        "the result read too early": ({"reuse": "ld.global.b32 %v, [%yt];"}, "race.*global memory"),
        "a negative start": ({"store": STORE_BOX.format("0, -1")}, "illegal instruction.*negative"),
        "never written": ({"write": ""}, "uninitialized"),
    },
    {"tensor": {"of": "y", "sizes": (30, 2)}},
)

# D[64, 8] = 3 + A @ B, with A all ones in registers and B all twos in the tile's first 256 bytes.
MULTIPLY = (
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, {%r4, %r4, %r4, %r4}, %d0, 1, 1, 1, 0;"
)
PRODUCT = Sound(
    {
        "write": "st.shared.b32 [%own], 0x40004000;",
        "proxy": "fence.proxy.async;",
        "barrier": "bar.sync 0;",
        "descriptor": "shr.u32 %r5, %tile, 4; or.b32 %r5, %r5, 0x80000; cvt.u64.u32 %d0, %r5;",
        "a": "mov.b32 %r4, 0x3C003C00;",
        "d": "mov.f32 %r0, 3.0; mov.f32 %r1, 3.0; mov.f32 %r2, 3.0; mov.f32 %r3, 3.0;",
        "fence": "wgmma.fence.sync.aligned;",
        "multiply": MULTIPLY,
        "commit": "wgmma.commit_group.sync.aligned;",
        "meanwhile": "",
        "wait": "wgmma.wait_group.sync.aligned 0;",
        "done": "fence.proxy.async; bar.sync 0;",
        "reuse": "st.shared.b32 [%own], 0;",
        "result": f"cvt.rni.s32.f32 %v, %r3; {RESULT}",
    },
    np.full(128, 35),
    {
        "no proxy fence": ({"proxy": ""}, "race.*proxy fence is missing"),
        "no barrier": ({"barrier": ""}, "race"),
        "no fence": ({"fence": ""}, "race.*wgmma.fence is missing"),
        "written after the fence": (
            {"fence": "wgmma.fence.sync.aligned; add.f32 %r0, %r0, %r0;"},
            "race.*wgmma.fence is missing",
        ),
        "no commit": ({"commit": ""}, "race"),
        "no wait": ({"wait": "", "reuse": ""}, "race.*read while in flight"),
        "one group too many": ({"wait": "wgmma.wait_group.sync.aligned 1;"}, "race"),
        "the accumulator rescaled in flight": ({"meanwhile": "add.f32 %r0, %r0, %r0;"}, "race.*in flight"),
        "A overwritten in flight": ({"meanwhile": "mov.b32 %r4, 0;"}, "race.*written while in flight"),
        "B overwritten in flight": ({"meanwhile": "bar.sync 0; st.shared.b32 [%own], 0;"}, "race.*shared memory"),
        "one warp's wait speaks for all": ({"done": "fence.proxy.async;"}, "race.*shared memory"),
        "the accumulator never set": ({"d": ""}, "uninitialized"),
        "B never written": ({"write": ""}, "uninitialized"),
        "the warps' descriptors differ": (
            {"a": "mov.b32 %r4, 0; mad.wide.u32 %d0, %warp, 1, %d0;"},
            "warps of a warpgroup differ",
        ),
        "a warp stays out": ({"multiply": f"setp.ne.u32 %p0, %warp, 3; @%p0 {MULTIPLY}"}, "not all the warps"),
    },
    {"threads": 128},
)

RESIZE = "setmaxnreg.{}.sync.aligned.u32 {};"
REGISTERS = Sound(
    {
        "split": "setp.lt.u32 %p0, %warp, 4;",
        "give": "@%p0 " + RESIZE.format("dec", 40),
        "take": "@!%p0 " + RESIZE.format("inc", 232),
        "result": f"bar.sync 0; mov.b32 %v, 1; {RESULT}",
    },
    np.ones(384),
    {
        "more than the launch has": ({"take": "@!%p0 " + RESIZE.format("inc", 240)}, "deadlock(.|\n)*registers"),
        "none given up": ({"give": ""}, "deadlock(.|\n)*registers"),
        "a rise that lowers": ({"take": "@!%p0 " + RESIZE.format("inc", 160)}, "would lower"),
        "half a warpgroup": ({"split": "setp.lt.u32 %p0, %warp, 6;"}, "warpgroup|deadlock"),
    },
    {"threads": 384},
    ".maxntid 384 .minnctapersm 1",
)

CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
REMOTE_ARRIVE = "mbarrier.arrive.release.{}.shared::cluster.b64 _, [%r2];"
CLUSTER = Sound(
    {
        "init": INIT.format(64),
        "started": CLUSTER_SYNC,
        "map": "xor.b32 %r0, %block, 1; mapa.shared::cluster.u32 %r1, %own, %r0;",
        "map the barrier": "mapa.shared::cluster.u32 %r2, bar, %r0;",
        "write": "st.shared::cluster.b32 [%r1], %t;",
        "arrive": REMOTE_ARRIVE.format("cluster"),
        "wait": poll(0, ".acquire.cluster"),
        "read": "ld.shared.b32 %v, [%partner];",
        "finished": CLUSTER_SYNC,
        "result": f"setp.eq.u32 %p0, %block, 0; @%p0 {RESULT}",
    },
    THREAD ^ 32,
    {
        "the peer may not have started": ({"started": "bar.sync 0;"}, "race.*may not have started"),
        "released to the block": ({"arrive": REMOTE_ARRIVE.format("cta")}, "race.*scopes are too narrow"),
        "acquired from the block": ({"wait": poll(0)}, "race.*scopes are too narrow"),
        "the peer exits in use": ({"wait": "", "read": "mov.b32 %v, 0;", "finished": ""}, "race.*exit"),
        "a wait on the peer's barrier": (
            {"wait": "mbarrier.try_wait.parity.shared.b64 %p0, [%r2], 0;"},
            "out of bounds",
        ),
        "no such block": (
            {"write": "mapa.shared::cluster.u32 %r1, %own, 2; st.shared::cluster.b32 [%r1], 0;"},
            "bounds",
        ),
    },
    {"blocks": 2, "cluster": 2},
)

MULTICAST_BOX = (
    "@%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
    " [tile], [%map, {{0, {}}}], [bar], {};"
)
MULTICAST = Sound(
    {
        "init": INIT.format(1) + "fence.proxy.async; setp.eq.and.u32 %p0, %block, 0, %leader;",
        "started": CLUSTER_SYNC,
        "expect": EXPECT.format(256),
        "load": MULTICAST_BOX.format(0, 3),
        "read": poll(0) + "ld.shared.b32 %r0, [%own]; fence.proxy.async;",
        "free": CLUSTER_SYNC,
        "refill": EXPECT.format(256) + MULTICAST_BOX.format(2, 3),
        "read again": poll(1) + "ld.shared.b32 %v, [%own]; add.u32 %v, %v, %r0;",
        "finished": CLUSTER_SYNC,
        "result": f"setp.eq.u32 %p0, %block, 1; @%p0 {RESULT}",
    },
    2 * THREAD + 64,
    {
        "the peer's barrier may be unset": ({"started": "bar.sync 0;"}, "mbarrier"),
        "the peer is left out": ({"load": MULTICAST_BOX.format(0, 1)}, "deadlock"),
        "only the sender expects": ({"expect": EXPECT.format(256).replace("%leader", "%p0")}, "deadlock"),
        "only the sender has released": ({"free": "bar.sync 0;"}, "race"),
    },
    {"blocks": 2, "cluster": 2},
)

# Copies that signal an mbarrier are fenced by the warps that wait for them.
COPIED_OPERAND = Sound(
    {
        "init": INIT.format(128) + "st.global.b32 [%xt], 0x40004000; bar.sync 0;",
        "copy": "cp.async.ca.shared.global [%own], [%xt], 4;",
        "signal": "cp.async.mbarrier.arrive.shared.b64 [bar]; mbarrier.arrive.shared.b64 _, [bar];",
        "filled": poll(0),
        "proxy": "fence.proxy.async;",
    }
    | {name: line for name, line in PRODUCT.lines.items() if name not in ("write", "proxy", "barrier")},
    PRODUCT.want,
    {
        "no proxy fence": ({"proxy": ""}, "race.*proxy fence is missing"),
        "a fence before the wait": ({"filled": "fence.proxy.async;", "proxy": poll(0)}, "race.*proxy fence is missing"),
        "a fence by one reader": (
            {"proxy": "setp.eq.u32 %p0, %warp, 0; @%p0 fence.proxy.async;"},
            "race.*proxy fence is missing",
        ),
        "copiers that wait and leave the fence to others": (
            {"signal": "cp.async.wait_all; mbarrier.arrive.shared.b64 _, [bar];"},
            "race.*proxy fence is missing",
        ),
    },
    PRODUCT.options,
)

# Each of two blocks fills a row of x and counts it in x[0]. The third waits for both, and loads them by TMA.
COUNT_UP = "@%leader red.{}.gpu.global.add.u32 [%x], 1;"
AWAIT_COUNT = "again: ld.{}.gpu.global.u32 %r1, [%x]; setp.lt.u32 %p1, %r1, {}; @%p1 bra again;"
COUNTER = Sound(
    {
        "split": INIT.format(1) + "fence.proxy.async; bar.sync 0; setp.eq.u32 %p0, %block, 2; @%p0 bra reader;",
        "write": "mad.wide.u32 %d0, %block, 128, %xt; st.global.b32 [%d0 + 128], %block;",
        "fence": "fence.proxy.async.global;",
        "written": "bar.sync 0;",
        "release": COUNT_UP.format("release"),
        "rest": "ret; reader:",
        "acquire": AWAIT_COUNT.format("acquire", 2),
        "load": EXPECT.format(256) + LOAD_BOX.format("0, 1"),
        "result": poll(0) + f"ld.shared.b32 %v, [%own + 128]; {RESULT}",
    },
    np.ones(32),
    {
        "no proxy fence": ({"fence": ""}, "race.*global memory.*proxy fence is missing"),
        "a relaxed addition": ({"release": COUNT_UP.format("relaxed")}, "race.*global memory"),
        "a relaxed spin": ({"acquire": AWAIT_COUNT.format("relaxed", 2)}, "race.*global memory"),
        "one writer too many": ({"acquire": AWAIT_COUNT.format("acquire", 3)}, "deadlock(.|\n)*spins"),
    },
    {"blocks": 3, "threads": 32},
)

# The same, but the writers store by TMA too.
STORE_ROW = "@%leader cp.async.bulk.global.shared::cta.bulk_group [%d0 + 128], [tile], 128; cp.async.bulk.commit_group;"
COUNTED_STORES = Sound(
    COUNTER.lines
    | {
        "write": "st.shared.b32 [%own], %block; fence.proxy.async; bar.sync 0; mad.wide.u32 %d0, %block, 128, %x;",
        "fence": STORE_ROW,
        "written": "cp.async.bulk.wait_group 0; fence.proxy.async.global;",
    },
    COUNTER.want,
    {
        "no wait": ({"written": ""}, "race"),
        "a wait for the reads alone": ({"written": "cp.async.bulk.wait_group.read 0;"}, "race.*global memory"),
    },
    COUNTER.options,
)

# The last of 600 blocks reads what the first wrote. Many others have taken the first one's place meanwhile.
TAKE_TICKET = "atom.{}.gpu.global.add.u32 %r0, [%x], 1;"
LAST_BLOCK = Sound(
    {
        "write": "setp.eq.u32 %p0, %block, 0; @%p0 st.global.b32 [%x + 4], 7;",
        "first": "@%p0 " + TAKE_TICKET.format("acq_rel"),
        "others": "@!%p0 " + TAKE_TICKET.format("acq_rel"),
        "result": f"setp.ne.u32 %p1, %r0, 599; @%p1 ret; ld.global.b32 %v, [%x + 4]; {RESULT}",
    },
    np.array([7]),
    {
        "the first does not release": ({"first": "@%p0 " + TAKE_TICKET.format("acquire")}, r"earlier: block \(0,"),
        "the last does not acquire": ({"others": "@!%p0 " + TAKE_TICKET.format("release")}, "race"),
    },
    {"blocks": 600, "threads": 1},
)

# Only the leader waits for the launch before. The others hear of it through the mbarrier.
WAIT = "@%leader griddepcontrol.wait;"
EARLY_ACCESSES = {
    "load": "ld.global.b32 %v, [%xt];",
    "generic load": "ld.b32 %v, [%xt];",
    "store": "st.global.b32 [%yt], 0;",
    "atomic": "red.global.add.u32 [%y], 1;",
    "small copy": "cp.async.ca.shared.global [%own + 4096], [%xt], 4;",
    "prefetch": "prefetch.global.L2 [%xt];",
    "bulk prefetch": "cp.async.bulk.prefetch.L2.global [%x], 256;",
    "prefetch of a box": "cp.async.bulk.prefetch.tensor.2d.L2.global [%map, {0, 0}];",
    "prefetch of a map in global memory": "prefetch.tensormap [%x];",
}
DEPENDENT = Sound(
    {
        "init": INIT.format(1) + "fence.proxy.async; bar.sync 0;",
        "early": "prefetch.tensormap [%map]; griddepcontrol.launch_dependents;",
        "wait": WAIT,
        "load": EXPECT.format(256) + LOAD_BOX.format("0, 0"),
        "filled": poll(0),
        "result": f"ld.shared.b32 %v, [%own]; {RESULT}",
    },
    THREAD,
    {f"an early {name}": ({"early": line}, "race.*launch before") for name, line in EARLY_ACCESSES.items()}
    | {
        "no wait": ({"wait": ""}, "race.*a read.*launch before.*\n.*cp.async.bulk"),
        "another warp waits": ({"wait": "setp.eq.u32 %p0, %warp, 1; @%p0 griddepcontrol.wait;"}, "launch before"),
        "another lane waits": ({"wait": "setp.eq.u32 %p0, %t, 1; @%p0 griddepcontrol.wait;"}, "launch before"),
        "a store before the news": ({"filled": "st.global.b32 [%yt], 0;" + poll(0)}, "race.*a write.*launch before"),
        "a load that may be hoisted": ({"result": "ld.global.nc.b32 %v, [%xt];"}, "race.*above the wait"),
        "nobody waits": (dict.fromkeys(["wait", "load", "filled", "result"], ""), "race.*no thread waits"),
    },
    {"dependent": True},
)

KERNELS = {name.lower(): value for name, value in globals().items() if isinstance(value, Sound)}
SEEDS = range(4)


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "strict")


@pytest.mark.parametrize("name", KERNELS)
def test_sound_kernel(monkeypatch, folder, name):
    sound = KERNELS[name]
    (folder / "k.ptx").write_text(sound.text())
    subprocess.run(["ptxas", "-arch=sm_90a", "k.ptx"], check=True)
    for seed in SEEDS:
        monkeypatch.setenv("HEDDLE_EMU_SEED", str(seed))
        np.testing.assert_array_equal(cuda.run(sound.text(), **sound.options), sound.want)


@pytest.mark.parametrize(("name", "flaw"), [(name, flaw) for name in KERNELS for flaw in KERNELS[name].faults])
def test_planted_fault(monkeypatch, capfd, name, flaw):
    sound = KERNELS[name]
    changes, pattern = sound.faults[flaw]
    for seed in SEEDS:
        monkeypatch.setenv("HEDDLE_EMU_SEED", str(seed))
        report = fault(capfd, cuda.run, sound.text(changes), **sound.options)
        assert "cannot load" not in report and re.search(pattern, report), report


def test_one_lane_may_release_for_a_warp_that_has_synchronized():
    np.testing.assert_array_equal(cuda.run(RING.text({"release": f"bar.warp.sync -1; {RELEASE_FOR_ALL}"})), RING.want)


def test_a_race_names_both_warps_and_lines(capfd):
    report = fault(capfd, cuda.run, EXCHANGE.text({"drained": ""}))
    for part in [
        "warp 0",
        "warp 1",
        f"line {cuda.FIRST_LINE + 2}: ld.shared",
        f"line {cuda.FIRST_LINE + 4}: st.shared",
    ]:
        assert part in report


def test_a_deadlock_names_each_warp_and_its_line(capfd):
    report = fault(capfd, cuda.run, EXCHANGE.text({"filled": "bar.sync %warp, 64;"}))
    for warp in range(2):
        assert f"warp {warp} waits for a block barrier, line {cuda.FIRST_LINE + 1}" in report


@pytest.mark.parametrize("warp", [0, 1])
def test_without_checks_a_starved_warp_loses_its_race(monkeypatch, warp):
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "off")
    monkeypatch.setenv("HEDDLE_EMU_STARVE", str(warp))
    np.testing.assert_array_equal(cuda.run(EXCHANGE.text()), EXCHANGE.want)
    np.testing.assert_array_equal(cuda.run(EXCHANGE.text({"drained": ""})), EXCHANGE.want * (warp != THREAD // 32))


def test_the_seed_sets_the_interleaving(monkeypatch):
    def order(seed):
        monkeypatch.setenv("HEDDLE_EMU_SEED", str(seed))
        return tuple(cuda.run(cuda.kernel("atom.global.add.u32 %v, [%x], 1;", RESULT), threads=256))

    assert order(1) == order(1) and len({order(seed) for seed in range(8)}) > 4


@pytest.mark.parametrize(
    ("rule", "sound", "flaw"),
    [
        ("own-fence", BOX_LOADS, "a fence by the issuer alone"),
        ("invalidate", RING, "initialized twice"),
        ("own-release", RING, "one lane releases for all"),
        ("own-wait", PRODUCT, "one warp's wait speaks for all"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_peers_do_passes_by_default_or_by_a_waiver(monkeypatch, capfd, rule, sound, flaw):
    text = sound.text(sound.faults[flaw][0])
    monkeypatch.setenv("HEDDLE_EMU_WAIVE", "operands")
    assert "race" in fault(capfd, cuda.run, text, **sound.options)
    monkeypatch.setenv("HEDDLE_EMU_WAIVE", f"operands,{rule}")
    np.testing.assert_array_equal(cuda.run(text, **sound.options), sound.want)
    monkeypatch.delenv("HEDDLE_EMU_WAIVE")
    monkeypatch.delenv("HEDDLE_EMU_CHECKS")
    np.testing.assert_array_equal(cuda.run(text, **sound.options), sound.want)
