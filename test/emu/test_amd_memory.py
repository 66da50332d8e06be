"""What AMD's waits, fences and barriers order, and what buffers and loads to LDS do."""

import json

import hip
import numpy as np
import pytest

from calibrate.llvm_ir import wait
from emu.library import fault, refused

BARRIER = "call void @llvm.amdgcn.s.barrier()"
RELEASE = 'fence syncscope("workgroup") release'
NOTES = """
!0 = !{!"amdgpu-synchronize-as", !"local"}
!1 = !{!"amdgpu-synchronize-as", !"global"}
!2 = distinct !{!2}
!3 = distinct !{!3, !2}
!4 = !{!3}
declare void @llvm.amdgcn.global.load.async.lds(ptr addrspace(1), ptr addrspace(3), i32, i32, i32)
declare void @llvm.amdgcn.asyncmark()
declare void @llvm.amdgcn.wait.asyncmark(i16)
"""
ONLY_LDS, ONLY_GLOBAL, SCOPED = f"{RELEASE}, !mmra !0", f"{RELEASE}, !mmra !1", ", !alias.scope !4"
# Two waves. Each thread has a place, and a partner in the other wave.
PLACES = """%other = xor i32 %t, 64
  %own = getelementptr i32, ptr addrspace(3) @lds, i32 %t
  %partner = getelementptr i32, ptr addrspace(3) @lds, i32 %other
  %x.partner = getelementptr i32, ptr addrspace(1) %x, i32 %other
  %far = getelementptr i32, ptr addrspace(3) %own, i32 128"""
THREAD = np.arange(128)


def to_lds(place):
    return (
        f"call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %xt, ptr addrspace(3) {place}, i32 4, i32 0, i32 0)"
    )


def marked(place):
    return to_lds(place).replace("load.lds", "load.async.lds") + "\ncall void @llvm.amdgcn.asyncmark()"


def wait_for_marks(left):
    return f"call void @llvm.amdgcn.wait.asyncmark(i16 {left})"


def two_waves(*lines):
    body = "\n".join([PLACES, *lines, "store i32 %r, ptr addrspace(1) %yt"])
    return hip.run(hip.kernel(body, NOTES), threads=128)


WRITE_LDS, READ_LDS = "store i32 %t, ptr addrspace(3) %own", "%r = load i32, ptr addrspace(3) %partner"
WRITE_GLOBAL, READ_GLOBAL = "store i32 %t, ptr addrspace(1) %xt", "%r = load i32, ptr addrspace(1) %x.partner"
LOAD, UNIFORM_LOAD = "%v = load i32, ptr addrspace(1) %yt", "%v = load i32, ptr addrspace(1) %x"
# What stands before the barrier, the read after it, and whether that is enough.
HANDOVERS = {
    "lds_bare": ([WRITE_LDS], READ_LDS, False),
    "lds_lgkmcnt": ([WRITE_LDS, wait(lgkm=0)], READ_LDS, True),
    "lds_lgkmcnt_in_assembly": (
        [WRITE_LDS, 'call void asm sideeffect "s_waitcnt vmcnt(9) lgkmcnt(0)", ""()'],
        READ_LDS,
        True,
    ),
    "lds_vmcnt": ([WRITE_LDS, wait(vm=0)], READ_LDS, False),
    "lds_fence": ([WRITE_LDS, RELEASE], READ_LDS, True),
    "lds_fence_too_early": ([RELEASE, WRITE_LDS], READ_LDS, False),
    "lds_fence_of_the_wave": ([WRITE_LDS, 'fence syncscope("wavefront") release'], READ_LDS, False),
    "lds_fence_for_lds": ([WRITE_LDS, ONLY_LDS], READ_LDS, True),
    "lds_fence_for_global": ([WRITE_LDS, ONLY_GLOBAL], READ_LDS, False),
    "global_bare": ([WRITE_GLOBAL, wait(lgkm=0)], READ_GLOBAL, False),
    "global_vmcnt": ([WRITE_GLOBAL, wait(vm=0)], READ_GLOBAL, True),
    "global_fence_for_global": ([WRITE_GLOBAL, ONLY_GLOBAL], READ_GLOBAL, True),
    "global_fence_for_lds": ([WRITE_GLOBAL, ONLY_LDS], READ_GLOBAL, False),
    "direct_lgkmcnt": ([to_lds("%own"), wait(lgkm=0)], READ_LDS, False),
    "direct_vmcnt": ([to_lds("%own"), wait(vm=0)], READ_LDS, True),
    "direct_fence": ([to_lds("%own"), RELEASE], READ_LDS, True),
    "direct_fence_for_global": ([to_lds("%own"), ONLY_GLOBAL], READ_LDS, False),
    "direct_older_of_two": ([to_lds("%own"), to_lds("%far"), wait(vm=1)], READ_LDS, True),
    "direct_newer_of_two": ([to_lds("%far"), to_lds("%own"), wait(vm=1)], READ_LDS, False),
    "marked_older_of_two": ([marked("%own"), marked("%far"), wait_for_marks(1)], READ_LDS, True),
    "marked_newer_of_two": ([marked("%far"), marked("%own"), wait_for_marks(1)], READ_LDS, False),
    "marked_too_early": ([*reversed(marked("%own").split("\n")), wait_for_marks(0)], READ_LDS, False),
    "marked_fence_for_lds": ([marked("%own"), ONLY_LDS], READ_LDS, False),
    "marked_vmcnt": ([marked("%own"), wait(vm=0)], READ_LDS, True),
    "direct_twice": ([to_lds("%own"), to_lds("%own"), wait(vm=0)], READ_LDS, True),
    "direct_behind_twenty": ([to_lds("%own"), *[to_lds("%far")] * 20, wait(vm=20)], READ_LDS, True),
    "direct_behind_nineteen": ([to_lds("%own"), *[to_lds("%far")] * 19, wait(vm=20)], READ_LDS, False),
    "direct_behind_a_load": ([to_lds("%own"), LOAD, wait(vm=1)], READ_LDS, True),
    "direct_behind_a_scalar_load": ([to_lds("%own"), UNIFORM_LOAD, wait(vm=1)], READ_LDS, False),
}


@pytest.mark.parametrize("seed", ["0", "1"])
@pytest.mark.parametrize("name", HANDOVERS)
def test_a_barrier_hands_over_only_what_is_waited_for(monkeypatch, capfd, name, seed):
    monkeypatch.setenv("HEDDLE_EMU_SEED", seed)
    before, read, enough = HANDOVERS[name]
    if enough:
        assert (two_waves(*before, BARRIER, read) == THREAD ^ 64).all()
    else:
        assert "race" in fault(capfd, two_waves, *before, BARRIER, read)


def test_a_race_names_both_waves_and_lines(capfd):
    report = fault(capfd, two_waves, WRITE_LDS, BARRIER, READ_LDS)
    line = hip.FIRST_LINE + PLACES.count("\n") + 1
    for part in ["warp 0", "warp 1", f"line {line}: store", f"line {line + 2}: load"]:
        assert part in report


def test_a_read_must_be_over_before_the_refill(capfd):
    filled = [WRITE_LDS, RELEASE, BARRIER, READ_LDS]
    assert (two_waves(*filled, wait(lgkm=0), BARRIER, to_lds("%own")) == THREAD ^ 64).all()
    assert "meets an earlier read" in fault(capfd, two_waves, *filled, BARRIER, to_lds("%own"))


def test_alias_scopes_take_away_the_wait_for_a_waves_own_load(monkeypatch, capfd):
    stale, read = "store i32 -1, ptr addrspace(3) %own", "%r = load i32, ptr addrspace(3) %own"
    assert (two_waves(stale, to_lds("%own"), read) == THREAD).all()
    assert "race" in fault(capfd, two_waves, stale, to_lds("%own"), read + SCOPED)
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "off")
    assert (two_waves(stale, to_lds("%own"), read + SCOPED) == -1).all()


def test_waves_meet_at_different_barriers():
    def only(wave, name):
        return (
            f"%{name} = icmp {wave} i32 %t, 64\nbr i1 %{name}, label %{name}.yes, label %{name}.end\n{name}.yes:\n"
            f"{BARRIER}\nbr label %{name}.end\n{name}.end:"
        )

    steps = [only("uge", "behind"), WRITE_LDS, RELEASE, BARRIER]
    assert (two_waves(*steps, BARRIER, READ_LDS, only("ult", "ahead")) == THREAD ^ 64).all()


def test_unwritten_lds_must_not_reach_a_result(capfd):
    assert "uninitialized" in fault(capfd, two_waves, READ_LDS)
    assert (
        two_waves("%junk = load i32, ptr addrspace(3) %own", "%r = select i1 true, i32 %t, i32 %junk") == THREAD
    ).all()


def test_an_access_must_keep_its_bounds_and_its_alignment(capfd):
    assert "out of bounds" in fault(capfd, hip.run, hip.kernel(f"{PLACES}\n{WRITE_LDS}"), lds=252)
    assert "out of bounds" in fault(capfd, hip.run, hip.kernel(WRITE_GLOBAL), np.zeros(63, np.int32))
    assert "misaligned" in fault(capfd, hip.run, hip.kernel("%v = load i64, ptr addrspace(1) %xt, align 8"))
    hip.run(hip.kernel("%v = load i64, ptr addrspace(1) %xt, align 4"))


# ---- Between blocks


def grid_barrier(release, acquire):
    """Each block writes its element of x, and after the barrier reads its neighbour's."""
    return hip.kernel(f"""
      %own = getelementptr i32, ptr addrspace(1) %x, i32 %block
      %count = getelementptr i32, ptr addrspace(1) %x, i32 1000
      %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
      %blocks = load i32, ptr addrspace(4) %hidden
      %leads = icmp eq i32 %t, 0
      br i1 %leads, label %arrive, label %end
    arrive:
      store i32 %block, ptr addrspace(1) %own
      {release}
      %before = atomicrmw add ptr addrspace(1) %count, i32 1 syncscope("agent") monotonic
      br label %spin
    spin:
      call void @llvm.amdgcn.s.sleep(i32 1)
      %seen = load atomic i32, ptr addrspace(1) %count syncscope("agent") monotonic, align 4
      %all = icmp eq i32 %seen, %blocks
      br i1 %all, label %passed, label %spin
    passed:
      {acquire}
      %next = xor i32 %block, 1
      %from = getelementptr i32, ptr addrspace(1) %x, i32 %next
      %to = getelementptr i32, ptr addrspace(1) %y, i32 %block
      %r = load i32, ptr addrspace(1) %from
      store i32 %r, ptr addrspace(1) %to
      br label %end
    end:""")


def fences(scope):
    return f'fence syncscope("{scope}") release', f'fence syncscope("{scope}") acquire'


def across_blocks(release, acquire, blocks=4, cooperative=True):
    return hip.run(
        grid_barrier(release, acquire), np.zeros(1024, np.int32), blocks=blocks, lds=65536, cooperative=cooperative
    )


def test_blocks_synchronize_at_the_agents_scope(capfd):
    (release, acquire), narrow = fences("agent"), fences("workgroup")
    assert across_blocks(release, acquire)[:4].tolist() == [1, 0, 3, 2]
    assert across_blocks(f"{release}\n{narrow[0]}", acquire)[:4].tolist() == [1, 0, 3, 2]
    for pair in [("", acquire), (release, ""), (narrow[0], acquire), (release, narrow[1])]:
        assert "race" in fault(capfd, across_blocks, *pair)


def test_all_blocks_must_be_resident(capfd):
    refused("CooperativeLaunchTooLarge", across_blocks, *fences("agent"), blocks=6)
    assert "2 blocks are not resident" in fault(capfd, across_blocks, *fences("agent"), blocks=6, cooperative=False)


def test_a_lock_within_a_wave_hangs(capfd):
    body = """br label %spin
            spin:
              %pair = cmpxchg ptr addrspace(1) %x, i32 0, i32 1 acquire monotonic
              %won = extractvalue {i32, i1} %pair, 1
              br i1 %won, label %held, label %spin
            held:
              store atomic i32 0, ptr addrspace(1) %x release, align 4"""
    assert "deadlock" in fault(capfd, hip.run, hip.kernel(body))


@pytest.mark.parametrize(
    ("op", "kind", "element", "combine"),
    [
        ("add", "i32", np.int32, np.sum),
        ("min", "i64", np.int64, np.min),
        ("umax", "i16", np.uint16, np.max),
        ("fadd", "half", np.float16, np.sum),
        ("fmax", "double", np.float64, np.max),
    ],
)
def test_atomics(op, kind, element, combine):
    body = f"""%p = getelementptr {kind}, ptr addrspace(1) %x, i32 %t
               %v = load {kind}, ptr addrspace(1) %p
               %old = atomicrmw {op} ptr addrspace(1) %y, {kind} %v syncscope("agent") monotonic"""
    x = np.random.default_rng(0).integers(-9, 9, 128).astype(element)
    assert hip.run(hip.kernel(body), x, np.zeros(1, element), threads=128)[0] == combine(x)


# ---- Buffers


def buffer(pointer, size, flags=0x27000):
    return f"""%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(
        ptr addrspace(1) {pointer}, i16 0, i64 {size}, i32 {flags})
               %offset = mul i32 %t, 16
               %wide = getelementptr i8, ptr addrspace(1) %y, i32 %offset
            """


def buffer_load(size, offset="%offset", scalar=0, flags=0x27000):
    body = f"""%v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load(
        ptr addrspace(8) %buffer, i32 {offset}, i32 {scalar}, i32 0)
               store <4 x i32> %v, ptr addrspace(1) %wide"""
    return hip.run(hip.kernel(buffer("%x", size, flags) + body), y=np.ones(256, np.int32))


def first_words(count):
    return np.where(np.arange(256) < count, np.arange(256), 0)


@pytest.mark.parametrize("size", [0, 40, 43, 1024])
def test_each_word_of_a_buffer_must_end_in_range(monkeypatch, size):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "gfx950")
    assert (buffer_load(size) == first_words(size // 4)).all()
    store = """call void @llvm.amdgcn.raw.ptr.buffer.store(
        <4 x i32> splat (i32 1), ptr addrspace(8) %buffer, i32 %offset, i32 0, i32 0)"""
    assert hip.run(hip.kernel(buffer("%y", size) + store), y=np.zeros(256, np.int32)).sum() == size // 4
    direct = """call void @llvm.amdgcn.raw.ptr.buffer.load.lds(
        ptr addrspace(8) %buffer, ptr addrspace(3) @lds, i32 16, i32 %offset, i32 0, i32 0, i32 0)
                %own = getelementptr i8, ptr addrspace(3) @lds, i32 %offset
                %v = load <4 x i32>, ptr addrspace(3) %own
                store <4 x i32> %v, ptr addrspace(1) %wide"""
    assert (hip.run(hip.kernel(buffer("%x", size) + direct), y=np.ones(256, np.int32)) == first_words(size // 4)).all()


def test_a_marked_load_from_a_buffer():
    name = "@llvm.amdgcn.raw.ptr.buffer.load.async.lds"
    body = f"""%at = mul i32 %t, 4
               call void {name}(ptr addrspace(8) %buffer, ptr addrspace(3) @lds, i32 4, i32 %at, i32 0, i32 0, i32 0)
               call void @llvm.amdgcn.asyncmark()
               {wait_for_marks(0)}
               %own = getelementptr i32, ptr addrspace(3) @lds, i32 %t
               %v = load i32, ptr addrspace(3) %own
               store i32 %v, ptr addrspace(1) %yt"""
    declared = f"declare void {name}(ptr addrspace(8), ptr addrspace(3), i32, i32, i32, i32, i32)"
    assert (hip.run(hip.kernel(buffer("%x", 40) + body, NOTES + declared)) == first_words(10)[:64]).all()


def test_buffers_stop_on_what_the_manual_leaves_open(capfd):
    assert not buffer_load(1024, offset=-(2**31)).any()
    assert buffer_load(2048, scalar=16)[0] == 4
    assert "scalar offset" in fault(capfd, buffer_load, 1024, scalar=16)
    assert "misaligned" in fault(capfd, buffer_load, 1024, offset=2)
    assert "no data format" in fault(capfd, buffer_load, 1024, flags=0)
    assert "out of bounds" in fault(capfd, buffer_load, 8192, offset=4096)


# ---- Statistics

# In ROWS all lanes are 128 bytes apart. CROSSED is conflict-free only if neighbours are served together.
ROWS = "%at = mul i32 %t, 128"
CROSSED = "%bit = and i32 %t, 16\n%flip = lshr i32 %bit, 2\n%place = xor i32 %t, %flip\n%at = mul i32 %place, 16"


@pytest.mark.parametrize(
    ("gpu", "address", "access", "wavefronts", "conflicts"),
    [
        ("gfx942", "%at = mul i32 %t, 16", "%v = load <4 x i32>", 8, 0),
        ("gfx950", "%at = mul i32 %t, 16", "%v = load <4 x i32>", 4, 0),
        ("gfx942", ROWS, "%v = load i32", 64, 62),
        ("gfx950", ROWS, "%v = load i64", 32, 30),
        ("gfx942", CROSSED, "%v = load <4 x i32>", 16, 8),
        ("gfx942", CROSSED, "store <4 x i32> zeroinitializer", 8, 0),
    ],
)
def test_bank_conflicts(monkeypatch, folder, gpu, address, access, wavefronts, conflicts):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", gpu)
    monkeypatch.setenv("HEDDLE_EMU_STATS", "stats")
    hip.run(
        hip.kernel(
            f"{address}\n%p = getelementptr i8, ptr addrspace(3) @lds, i32 %at\n{access}, ptr addrspace(3) %p, align 16"
        ),
        lds=8192,
    )
    stats = json.loads((folder / "stats").read_text())
    assert (stats["shared_wavefronts"], stats["shared_conflicts"]) == (wavefronts, conflicts)


def test_only_what_is_in_range_counts_as_traffic(monkeypatch, folder):
    monkeypatch.setenv("HEDDLE_EMU_STATS", "stats")
    buffer_load(512)
    stats = json.loads((folder / "stats").read_text())
    assert (stats["entry"], stats["global_bytes"], stats["global_sectors"]) == ("k", 1536, 48)
