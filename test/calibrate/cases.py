"""The peers that calibrate the emulator's NVIDIA side: which builds, on which problems."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from peers.specs import STREAMING, Config, CudaSpec, TritonSpec, descriptor, tiles, tuned

from . import problems
from .launch import Case
from .problems import Output, Problem, Product, Random, ceiling, is_integer, width

SWIZZLES = [32, 64, 128]
HALVES = ["fp16", "bf16"]
FP8 = ["fp8e4nv", "fp8e5"]


def pointers(*elements: str) -> list[str]:
    return [f"*{element}:16" for element in elements]


def kinds(a: str, b: str | None = None, order: str = "nn") -> Product:
    """A product into 32 bits. `order` has a "t" for each operand that is stored transposed."""
    return Product(a, b or a, "i32" if is_integer(a) else "fp32", order[0] == "t", order[1] == "t")


def label(*parts: Any) -> str:
    return "-".join(str(part) for part in parts if part != "")


def tuned_case(name: str, target: str, **overrides: Any) -> Case:
    spec = tuned(name, target, **overrides)
    config = spec.config

    def problem(rng: Random) -> Problem:
        if name == "vadd":
            return problems.vector_sum(rng, config["BLOCK"])
        if name in STREAMING:
            maker = problems.softmax if name == "softmax" else problems.rmsnorm
            return maker(rng, config["COLS"])
        if name.startswith("attn"):
            return problems.attention(rng, config["BM"], config["D"], config["CAUSAL"])
        m, n, k = config["BM"] + 24, config["BN"] - 16, 7 * config["BK"]
        what = Product("bf16", "bf16", "bf16", b_transposed=True)
        return Problem([*what.tensors(rng, m, n, k), m, n, k], (2,), what.tolerance)

    return Case(label(name, *(f"{key}={value}" for key, value in overrides.items())), spec, problem)


def gemm_case(target: str, what: Product, config: Config, align: int = 16) -> Case:
    """By TMA if `config` says whether to specialize warps. Sizes are multiples of `align` alone."""
    bm, bn, bk = config["BM"], config["BN"], config["BK"]
    m, n, k = bm + 3 * align, 2 * bn - align, 6 * bk + align
    if "WS" in config:
        kernel, grid = "gemm_persistent", (2, 1)
        types = [
            descriptor(what.a, *((bk, bm) if what.a_transposed else (bm, bk))),
            descriptor(what.b, *((bn, bk) if what.b_transposed else (bk, bn))),
            descriptor(what.result, bm, bn),
        ]
        m += bm
    else:
        kernel, grid = "gemm_masked", (ceiling(m, bm), ceiling(n, bn))
        types = pointers(what.a, what.b, what.result)
    orders = {"A_T": what.a_transposed, "B_T": what.b_transposed}
    spec = TritonSpec(f"triton_general.{kernel}", target, types + [f"i32:{align}"] * 3, config | orders)
    name = label(
        kernel,
        what.a,
        what.b if what.b != what.a else "",
        "".join("nt"[flag] for flag in orders.values()),
        f"{bm}x{bn}x{bk}",
        f"w{config['num_warps']}s{config['num_stages']}",
        "ws" if config.get("WS") else "",
        "pair" if config.get("num_ctas") else "",
        f"align{align}" if align < 16 else "",
    )
    return Case(
        name,
        spec,
        lambda rng: Problem([*what.tensors(rng, m, n, k), m, n, k], grid, what.tolerance),
    )


def general_case(target: str, kernel: str, types: list[str], config: Config, problem: Any) -> Case:
    elements = dict.fromkeys(kind[1:].partition(":")[0] for kind in types if kind[0] == "*")
    name = label(kernel.split(".")[1], *elements, *config.values())
    return Case(name, TritonSpec(kernel, target, types, config), problem)


def tuned_cases() -> Iterator[Case]:
    by_pointer = [*STREAMING, "gemm_ptr", "attn_ptr", "attn_ptr_causal"]
    by_map = ["gemm_tma", "gemm_devtma", "gemm_devtma_ws", "attn_tma", "attn_tma_causal"]
    names = {
        "sm_80": by_pointer,
        "sm_90a": [*by_pointer, *by_map, "attn_devtma_ws"],
        "sm_100a": [*by_pointer[3:], *by_map, "gemm_tma_ws", "attn_tma_ws", "attn_tma_ws_causal"],
    }
    for target, kernels in names.items():
        yield from (tuned_case(name, target) for name in kernels)
    for target in names:
        yield tuned_case("attn_ptr_causal", target, BM=64, BN=64, D=64, num_warps=4)
    yield tuned_case("gemm_ptr", "sm_100a", BM=256, num_ctas=2)


def shaped_gemm_cases(target: str, **more: Any) -> Iterator[Case]:
    """Tile sizes, warps and stages against operand orders. The depth sets the swizzle."""
    shapes = [
        tiles(64, 64, 4, 3, BK=16),
        tiles(128, 32, 4, 2, BK=32),
        tiles(64, 16, 4, 4, BK=64),
        tiles(128, 128, 8, 3, BK=64),
    ]
    for index, (shape, order) in enumerate(product(shapes, ["nn", "nt", "tn", "tt"])):
        yield gemm_case(target, kinds(HALVES[index % 3 % 2], order=order), shape | more)


def typed_gemm_cases(target: str, **more: Any) -> Iterator[Case]:
    for element, order in product(["fp32", "i8", *FP8 * (target != "sm_80")], ["nt", "nn"]):
        shape = tiles(128, 64, 4, 3, BK=64 // width(element), **more)
        yield gemm_case(target, kinds(element, order=order), shape)


def gemm_cases() -> Iterator[Case]:
    for target in ["sm_80", "sm_90a", "sm_100a"]:
        yield from shaped_gemm_cases(target)
    for target in ["sm_80", "sm_89", "sm_90a", "sm_100a"]:
        yield from typed_gemm_cases(target)
    for target in ["sm_90a", "sm_100a"]:
        yield from shaped_gemm_cases(target, WS=False)
        yield from typed_gemm_cases(target, WS=False)
    for warps, align in [(1, 16), (2, 4), (4, 2), (8, 1)]:
        yield gemm_case("sm_80", kinds("fp16"), tiles(32, 32, warps, 3, BK=32), align)
    for a, b in [FP8, FP8[::-1], HALVES[:1] * 2]:
        yield gemm_case("sm_89", kinds(a, b, "nt"), tiles(64, 64, 4, 3, BK=64))
    for element in ["bf16", "fp8e4nv"]:
        yield gemm_case("sm_120a", kinds(element, order="nt"), tiles(64, 64, 4, 3, BK=64, WS=False))
    yield gemm_case("sm_100a", kinds("bf16"), tiles(128, 128, 4, 3, BK=64, WS=True))


def pair_cases() -> Iterator[Case]:
    """Products on two blocks. The tile's extents set the swizzles."""
    pair = partial(tiles, warps=4, stages=3, num_ctas=2)
    for swizzle, order in product(SWIZZLES, ["nt", "nn", "tn"]):
        shape = pair(256, swizzle, BK=swizzle // 2)
        yield gemm_case("sm_100a", kinds("bf16", order=order), shape)
    for element in ["fp32", "fp8e4nv"]:
        yield gemm_case("sm_100a", kinds(element, order="nt"), pair(256, 64, BK=128 // width(element)))
    yield gemm_case("sm_100a", kinds("fp16", order="nt"), pair(128, 128, BK=64))
    yield gemm_case("sm_100a", kinds("fp8e5", order="nt"), pair(256, 128, BK=64))


def memory_cases() -> Iterator[Case]:
    for target, (element, tile) in product(["sm_80", "sm_90a"], [("fp16", 64), ("fp32", 32)]):
        types = [*pointers(element, element), "i32:16", "i32:16"]
        problem = partial(problems.transpose, element=element, tile=tile)
        config: Config = {"BM": tile, "BN": tile}
        yield general_case(target, "triton_general.transpose", types, config, problem)
    for target in ["sm_80", "sm_90a"]:
        sums = partial(problems.column_sums, columns=256)
        types = pointers("i32", "i32", "i32")
        yield general_case(target, "triton_general.column_sums", types, {"COLS": 256}, sums)
    for target in ["sm_90a", "sm_100a"]:
        doubled = partial(problems.doubling, size=256)
        types, overlapping = pointers("fp32", "fp32"), {"SIZE": 256, "launch_pdl": True}
        yield Case("dependent", TritonSpec("triton_general.dependent_double", target, types, overlapping), doubled)
    for narrow, wide in [*product(HALVES, ["fp32"]), *product(FP8, ["fp32", "fp16"])]:
        for source, result in [(narrow, wide), (wide, narrow)]:
            cast = partial(problems.conversion, source=source, result=result, size=1024)
            yield general_case("sm_90a", "triton_general.convert", pointers(source, result), {"SIZE": 1024}, cast)
    for matrices, transposed, store in product([1, 2, 4], [False, True], [False, True]):
        config = {"MATRICES": matrices, "TRANSPOSED": transposed, "STORE": store}
        copy = partial(problems.copy, element="fp16", shape=(32, 8 * matrices))
        types = pointers("fp16", "fp16")
        yield general_case("sm_90a", "triton_forms.move_fragments", types, config, copy)
    for run, signal in [(1, "group"), (2, "group"), (4, "group"), (4, "arrive"), (4, "noinc")]:
        padded = partial(problems.padded_copy, size=128 * run)
        types, config = [*pointers("fp32", "fp32"), "i32:16"], {"RUN": run, "SIGNAL": signal}
        yield general_case("sm_90a", "triton_forms.copy_async", types, config, padded)


def box_spec(kernel: str, element: str, box: list[int], swizzle: int) -> TritonSpec:
    layout = f"NVMMASharedLayout({swizzle},{8 * width(element)},{len(box)})"
    types = [f"{descriptor(element, *box)[:-1]},{layout}>", *pointers(element)]
    return TritonSpec(f"triton_forms.{kernel}", "sm_90a", types, {"START": problems.box_start(element, box)})


def box_cases() -> Iterator[Case]:
    """TMA in both directions, at every rank and swizzle. The element types take turns."""
    forms = product([False, True], range(1, 6), [0, *SWIZZLES])
    for index, (store, rank, swizzle) in enumerate(forms):
        if rank == 1 and swizzle:
            continue
        element = ["u8", "fp16", "fp32", "bf16", "fp64", "i32", "i64"][index % 7]
        box = [2, 4, 2, 8, (swizzle or 64) // width(element)][-rank:]
        kernel = "store_box" if store else "load_box"
        yield Case(
            label(kernel, f"{rank}d", element, swizzle),
            box_spec(kernel, element, box, swizzle),
            partial(problems.box_copy, element=element, box=box, store=store),
        )
    for element, swizzle in zip(["fp32", *HALVES, "i32"], [*SWIZZLES[::-1], 0], strict=True):
        box = [8, (swizzle or 64) // width(element)]
        spec = box_spec("add_box", element, box, swizzle)
        yield Case(label("add_box", element, swizzle), spec, partial(problems.box_sum, element=element, box=box))


def form_case(kernel: str, target: str, what: Product, a: str, b: str, **more: Any) -> Case:
    """`a` and `b` are a source and a swizzle, as in "mn/64"."""
    config: Config = {"M": 128, "N": 128, "K": 256 // width(what.a)} | more
    for name, operand in [("A", a), ("B", b)]:
        source, _, swizzle = operand.partition("/")
        config |= {f"{name}_FROM": source, f"{name}_SWIZZLE": int(swizzle or 0)}
    sizes = config["M"], config["N"], config["K"]
    adds = kernel == "tensor_memory_product"
    return Case(
        label(kernel, what.a, what.b, what.result, a, b, *more.values()).replace("/", ""),
        TritonSpec(f"triton_forms.{kernel}", target, pointers(what.a, what.b, what.result), config),
        lambda rng: Problem(what.tensors(rng, *sizes, add=adds), tolerance=what.tolerance),
    )


def operand_sources(majors: list[str], other: str) -> Iterator[tuple[str, str]]:
    """Every source of A and every source of B at least once, unlike ones together."""
    shared = [f"{major}/{swizzle}" for major in majors for swizzle in SWIZZLES]
    return zip([*shared, other], [*shared[::-1], shared[0]], strict=True)


def form_cases() -> Iterator[Case]:
    warp = partial(form_case, "warp_product", "sm_89", M=64, N=32)
    warpgroup = partial(form_case, "warpgroup_product", "sm_90a", M=64)
    tensor = partial(form_case, "tensor_memory_product", "sm_100a", SHAPE="32x32b")
    for element in [*HALVES, "fp32", "i8", *FP8]:
        yield warp(kinds(element), "k/128", "k/64")
        majors = ["k", "mn"] if element in HALVES else ["k"]
        yield from (warpgroup(kinds(element), *pair) for pair in operand_sources(majors, "reg"))
        if element != "i8":  # Triton has no kind::i8.
            majors = ["k"] if element == "fp32" else ["k", "mn"]
            yield from (tensor(kinds(element), *pair) for pair in operand_sources(majors, "tmem"))
    for case, pair in product([warpgroup, tensor], [FP8, FP8[::-1]]):
        yield case(kinds(*pair), "k/128", "k/128")
    for case in [warp, warpgroup, tensor]:
        yield case(Product("fp16", "fp16", "fp16"), "k/64", "mn/64", K=32)
    for a, columns in product(["k/128", "tmem"], [16, 256]):
        yield tensor(kinds("bf16"), a, "k/128", M=64, N=columns)
    for shape, rows in product(["16x64b", "16x128b", "16x256b"], [64, 128]):
        yield tensor(kinds("bf16"), "k/128", "k/128", M=rows, SHAPE=shape)


CUTLASS_TYPES = {"bf16": "bfloat16_t", "fp32": "float", "i32": "int32_t", "i8": "int8_t", "u8": "uint8_t"}


def cutlass_case(name: str, target: str, what: Product, defines: Config) -> Case:
    """Eight tiles or more on four blocks, with ragged edges."""
    if defines:
        defines = defines | {
            "INPUT": CUTLASS_TYPES[what.a],
            "TOTAL": CUTLASS_TYPES[kinds(what.a).result],
            "OUTPUT": CUTLASS_TYPES[what.result],
            "B_ORDER": "ColumnMajor" if what.b_transposed else "RowMajor",
        }
    m, n, k = 488, 2 * defines.get("TILE_N", 256) - 16, 624 // width(what.a) // 16 * 16
    return Case(
        f"cutlass-{name}",
        CudaSpec("cutlass_gemm.cu", target, defines),
        lambda rng: Problem([*what.tensors(rng, m, n, k), m, n, k, 4], tolerance=what.tolerance),
    )


def cutlass_cases() -> Iterator[Case]:
    def build(arch: str, mainloop: str, epilogue: str, *sizes: int) -> Config:
        names = ["ARCH", "MAINLOOP", "EPILOGUE", "TILE_M", "TILE_N", "CLUSTER_M", "CLUSTER_N"]
        schedules = f"KernelTmaWarpSpecialized{mainloop}", f"TmaWarpSpecialized{epilogue}"
        return dict(zip(names, [arch, *schedules, *sizes], strict=True))

    b_by_rows = Product("bf16", "bf16", "bf16")
    b_by_columns = Product("bf16", "bf16", "bf16", b_transposed=True)
    yield cutlass_case("cooperative", "sm_90a", b_by_columns, {})
    yield cutlass_case("pingpong", "sm_90a", b_by_rows, build("Sm90", "Pingpong", "", 64, 128, 2, 2))
    pair = build("Sm100", "2SmSm100", "2Sm", 256, 256, 2, 1)
    yield cutlass_case("pair", "sm_100a", b_by_rows, pair)


def cute_atom(element: str, operand: str) -> str:
    source, _, swizzle = operand.partition("/")
    if source == "tmem":
        return "void"
    major, pattern = "MN" if source == "mn" else "K", f"SW{swizzle}" if int(swizzle or 0) else "INTER"
    return f"GMMA::Layout_{major}_{pattern}_Atom<{CUTLASS_TYPES[element]}>"


def cute_form(what: Product, a: str, b: str, rows: int, blocks: int) -> tuple[str, tuple[int, int]]:
    """An instance of a template of cute_forms.cu, with its M and N. No `blocks` means no tensor memory."""
    atoms = f"{cute_atom(what.a, a)},{cute_atom(what.b, b)}"
    types = ",".join(CUTLASS_TYPES[element] for element in (what.a, what.b, what.result))
    majors = ",".join(f"UMMA::Major::{'MN' if operand.startswith('mn') else 'K'}" for operand in (a, b))
    sources = {"reg": "RS", "tmem": "TS"}.get(a, "SS")
    if blocks:
        op = f"SM100_MMA_{'S8' if is_integer(what.a) else 'F16BF16'}_{'2x1SM_' * (blocks - 1)}{sources}"
        return f"InTensorMemory<{op}<{types},{rows},128,{majors}>,{atoms}>", (rows, 128)
    signs = f"S32{what.a}{what.b}".upper().replace("I", "S")
    if b == "reg":
        return f"InRegisters<SM80_16x8x32_{signs}S32_TN,4,{atoms}>", (rows, 64)
    if is_integer(what.a):
        return f"InRegisters<SM90_64x64x32_{signs}_{sources}_TN,1,{atoms}>", (rows, 64)
    return f"InRegisters<SM90_64x64x16_F32BF16BF16_SS<{majors.replace('UMMA', 'GMMA')}>,1,{atoms}>", (rows, 64)


def cute_problem(rng: Random, what: Product, sizes: tuple[int, int, int], form: int) -> Problem:
    return Problem([*what.tensors(rng, *sizes), *sizes, form], tolerance=what.tolerance)


def cute_cases() -> Iterator[Case]:
    """The forms of one cluster size share a kernel, since nvcc takes long to start."""
    signs = [("u8", "u8"), ("u8", "i8"), ("i8", "u8"), ("i8", "i8")]
    integers = [kinds(a, b, "nt") for a, b in signs]
    half = kinds("bf16", order="nt")
    unswizzled = [(half, "k/0", "mn/0"), (half, "mn/0", "k/0")]
    mixed = zip(integers[:3], ["k/128", "reg", "k/0"], ["k/0", "k/64", "k/32"])
    every_source = zip(integers * 2, *zip(*operand_sources(["k", "mn"], "tmem")))
    by_blocks: list[list[Any]] = [
        [(*form, 64) for form in [*((what, "reg", "reg") for what in integers[:3]), *mixed, *unswizzled]],
        [(*form, 128) for form in [*every_source, *unswizzled]],
        [
            (half, "tmem", "k/128", 256),
            (half, "tmem", "mn/128", 256),
            (half, "mn/128", "mn/128", 128),
            (integers[3], "k/128", "k/128", 256),
        ],
    ]
    for blocks, forms in enumerate(by_blocks):
        instances = [cute_form(what, a, b, rows, blocks) for what, a, b, rows in forms]
        spec = CudaSpec(
            "cute_forms.cu", "sm_100a" if blocks else "sm_90a", {"FORMS": ",".join(text for text, _ in instances)}
        )
        for index, ((what, a, b, _), (_, sizes)) in enumerate(zip(forms, instances)):
            name = label("cute", what.a, what.b, a, b, sizes[0], "pair" * (blocks == 2)).replace("/", "")
            yield Case(name, spec, partial(cute_problem, what=what, sizes=(*sizes, 128), form=index))


def handover_cases() -> Iterator[Case]:
    def problem(rng: Random) -> Problem:
        x = rng.integers(-99, 99, 64, "int32")
        return Problem([x, Output(2 * x, "i32"), Output(2 * x[::-1], "i32"), 0, 0, 0, 0])

    yield Case("handovers", CudaSpec("handovers.cu", "sm_90a", {}), problem)

    def square(rng: Random) -> Problem:
        x = rng.integers(-99, 99, (64, 64), "int32")
        return Problem([x, x, Output(x, "i32"), 0, 0, 0, 0])

    yield Case("block_copy", CudaSpec("block_copy.cu", "sm_120a", {}), square)


def added_units(rng: Random, element: str, count: int, form: int) -> Problem:
    x = problems.whole_numbers(rng, element, 6, 64 * count)
    return Problem([x[1:], x, Output(problems.wide(x).sum(0), element, x[0]), 5, 0, 0, form])


def widened_integers(rng: Random, element: str, bits: int, form: int) -> Problem:
    x = rng.integers(-(1 << bits - 1), 1 << bits - 1, 512, "int8")
    data = x if bits == 8 else x[::2] & 15 | x[1::2] << 4
    return Problem([data, data, Output(x, element), 0, 0, 0, form])


def packed_cases() -> Iterator[Case]:
    units = {"float2": ("fp32", 2), "float4": ("fp32", 4), "half2": ("fp16", 2), "nv_bfloat162": ("bf16", 2)}
    units |= {"int,true": ("i32", 1), "float,true": ("fp32", 1)}
    forms = {f"Add<{unit}>": partial(added_units, element=element, count=n) for unit, (element, n) in units.items()}
    for (element, to), bits in product([("fp16", "half_t"), ("bf16", "bfloat16_t")], [4, 8]):
        source = "cutlass::int4b_t" if bits == 4 else "int8_t"
        forms[f"Widen<cutlass::{to},{source}>"] = partial(widened_integers, element=element, bits=bits)
    spec = CudaSpec("packed.cu", "sm_90a", {"FORMS": ",".join(forms)})
    for index, (form, problem) in enumerate(forms.items()):
        yield Case(label("packed", *re.findall(r"(\w+)[<,>]", form)), spec, partial(problem, form=index))


def nvidia_cases() -> list[Case]:
    groups = [
        tuned_cases,
        gemm_cases,
        pair_cases,
        memory_cases,
        box_cases,
        form_cases,
        cutlass_cases,
        cute_cases,
        handover_cases,
        packed_cases,
    ]
    return [case for group in groups for case in group()]
