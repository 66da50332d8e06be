"""The benchmark's counting of machine code."""

from bench.machine_code import read_machine_code


def sass(*lines):
    code = (line if line.endswith(":") else f"        /*{16 * i:04x}*/ {line} ;" for i, line in enumerate(lines))
    return "EIATTR_REGCOUNT\n.word 0x000000a8\n.text.k:\n" + "\n".join(code)


def test_a_hot_loop_holds_its_branches_but_not_the_retries_of_a_wait():
    code = read_machine_code(
        sass(
            *(".L_x_0:", "STL [R1], R2"),  # the loop over tiles
            *(".L_x_1:", "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0", "@!P0 BRA `(.L_x_4)"),
            *(".L_x_2:", "HGMMA.64x256x16.F32.BF16 R24", "@P1 BRA `(.L_x_3)", "LDL R2, [R1]"),
            *(".L_x_3:", "@P2 BRA `(.L_x_1)", "@P3 BRA `(.L_x_0)", "EXIT"),
            *(".L_x_4:", "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0", "@!P0 BRA `(.L_x_4)", "BRA `(.L_x_2)"),
        )
    )
    loop = code.hot_loop()
    assert (str(loop), loop.count("spill"), code.spills, code.registers) == ("6/1", 1, 2, 168)


def test_the_hot_loop_is_the_shortest_of_those_with_the_most_products():
    def loop(label, products, others):
        return f".LBB0_{label}:\n" + "  v_mfma_f32\n" * products + "  v_add\n" * others + f"  s_cbranch .LBB0_{label}\n"

    loops = loop(1, 2, 9) + loop(2, 2, 3) + loop(3, 1, 0)
    code = read_machine_code(f".amdgcn_target\n  s_nop\n{loops}  s_endpgm\n.Lfunc_end0:\n.vgpr_count: 40")
    assert (str(code.hot_loop()), code.registers) == ("6/2", 40)
