// The layouts of a whole product, from those of one matrix instruction.
#include "heddle/target.h"

enum { ROWS, COLUMNS, WIDEST_STRIP_ELEMENTS = 64, DEEP = 128 };

// The axis along which `factor` times as many warps share the accumulator, or COPIES.
static int axis_to_share(const MatrixUnit *unit, const int atoms[2], int factor, Sharing sharing) {
    bool whole_rows = sharing.whole_rows;
    int rows = atoms[ROWS] * unit->m, columns = atoms[COLUMNS] * unit->n;
    // An asynchronous unit's part of a B that is contiguous along N must start where a strip of its buffer
    // does.
    bool in_strips = unit->asynchronous && !sharing.b_is_k_major;
    bool columns_fit =
        in_strips ? columns % (factor * WIDEST_STRIP_ELEMENTS) == 0 : atoms[COLUMNS] % factor == 0;
    // Where an instruction is so deep that A may have to be read in halves, a warp's longer side is better
    // its rows.
    bool rows_first = whole_rows || unit->asynchronous || rows > columns ||
                      (rows == columns && !(unit->run && unit->k >= DEEP));
    if (atoms[ROWS] % factor == 0 && (rows_first || !columns_fit)) return ROWS;
    if (columns_fit && !(whole_rows && atoms[ROWS] > 1)) return COLUMNS;
    if (atoms[ROWS] > 1) return ROWS;
    return atoms[COLUMNS] > 1 && !unit->asynchronous ? COLUMNS : COPIES;
}

Layout layout_accumulator(const MatrixUnit *unit, Type type, int warps, Sharing sharing) {
    int atoms[2] = {(int)ceil_div(type.shape[ROWS], unit->m), (int)ceil_div(type.shape[COLUMNS], unit->n)};
    int shares[2] = {1, 1}, copies = 1;
    for (int left = warps / unit->warps, factor = 2; left > 1;) {
        if (left % factor) {
            factor++;
            continue;
        }
        int axis = axis_to_share(unit, atoms, factor, sharing);
        *(axis == COPIES ? &copies : &shares[axis]) *= factor;
        if (axis != COPIES) atoms[axis] = (int)ceil_div(atoms[axis], factor);
        left /= factor;
    }
    Layout layout = *unit->c;
    layout_extend(&layout, LEVEL_WARP, ROWS, shares[ROWS]);
    layout_extend(&layout, LEVEL_REGISTER, COLUMNS, atoms[COLUMNS]);
    layout_extend(&layout, LEVEL_WARP, COLUMNS, shares[COLUMNS]);
    layout_extend(&layout, LEVEL_REGISTER, ROWS, atoms[ROWS]);
    layout_extend(&layout, LEVEL_WARP, COPIES, copies);
    return layout;
}

Layout layout_operand(const MatrixUnit *unit, const Layout *accumulator, int which, int k) {
    // A keeps the accumulator's rows, as its axis 0, and B its columns, as its axis 1.
    int kept = outer_axis(which), atom = kept ? unit->n : unit->m, warps = 1;
    Layout layout = which >= FIRST_SCALES ? *unit->scales[kept] : kept ? *unit->b : *unit->a;
    layout_extend(&layout, LEVEL_REGISTER, !kept, (int)ceil_div(k, unit->k));
    EACH_DIGIT(digit, accumulator) {
        if (digit->level == LEVEL_WARP) warps *= digit->extent;
        if (digit->axis == kept && digit->stride >= atom)
            layout_insert(&layout, *digit);
        else if (digit->level == LEVEL_WARP && warps > unit->warps)
            layout_insert(&layout, (Digit){LEVEL_WARP, COPIES, digit->extent, 0});
    }
    return layout;
}

// Warp w reaches only quarter w % 4 of tensor memory's lanes, and a band's rows are spread evenly over the
// quarters. So further warpgroups take other bands, then half of each quarter's rows, and then other columns.
Layout layout_in_tensor_memory(const MatrixUnit *unit, Type type, int warps) {
    bool is_operand = unit_takes(unit, 0, type.element);
    Layout layout = is_operand ? *unit->a : *unit->c;
    int groups = warps / unit->warps, bands = (int)ceil_div(type.shape[ROWS], unit->m), band_groups = groups;
    while (groups % band_groups || bands % band_groups) band_groups--;
    groups /= band_groups;
    int atom_rows = layout_reach(&layout, ROWS), atoms = unit->m / unit->warps / atom_rows;
    bool halves = atoms == 2 && groups % 2 == 0;
    if (halves) groups /= 2;
    int step = is_operand ? unit->k : unit->n;
    int columns = (int)round_up(ceil_div(type.shape[COLUMNS], groups), step);
    layout_extend(&layout, LEVEL_REGISTER, COLUMNS, columns / layout_reach(&layout, COLUMNS));
    layout_extend(&layout, halves ? LEVEL_WARP : LEVEL_REGISTER, ROWS, atoms);
    layout_extend(&layout, LEVEL_WARP, ROWS, unit->warps);
    if (halves) { // The quarter comes first in a warp's number.
        Digit *digits = layout.digits + layout.count - 3, half = digits[0];
        digits[0] = digits[1];
        digits[1] = digits[2];
        digits[2] = half;
    }
    layout_extend(&layout, LEVEL_WARP, ROWS, band_groups);
    layout_extend(&layout, LEVEL_REGISTER, ROWS, bands / band_groups);
    layout_extend(&layout, LEVEL_WARP, COLUMNS, groups);
    return layout;
}
