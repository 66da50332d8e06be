// `require`. The launcher checks the condition wherever it is written, unless the arguments show that the
// kernel does not reach it. So
//
//     for l in 0..L { if X[l] > 0 { require H % G == 0; } }
//
// is recorded in the kernel's outermost region, as `L <= 0 || H % G == 0`.
#include "elaborator.h"

enum { MAX_CONDITION_PARTS = 64 };

static Value *either(Elaborator *e, Value *x, Value *y) {
    return x == e->no ? y : y == e->no ? x : record_binary(e, OP_OR, x, y);
}

static Value *both(Elaborator *e, Value *x, Value *y) {
    return x == e->no || y == e->no ? e->no : record_binary(e, OP_AND, x, y);
}

// Returns a bool known at launch, which is true only if `condition` cannot equal `truth`. `budget` bounds the
// work, since conditions may share their parts.
static Value *ruled_out(Elaborator *e, Value *condition, bool truth, int *budget) {
    condition = resolved(condition);
    if (known_at_launch(e, condition))
        return truth ? record_value(e, OP_NOT, condition->type, VALUES(condition)) : condition;
    const Op *op = condition->op;
    if (!op || --*budget < 0) return e->no;
    if (op->code == OP_NOT) return ruled_out(e, operand(op, 0), !truth, budget);
    if (op->code == OP_AND || op->code == OP_OR) {
        Value *x = ruled_out(e, operand(op, 0), truth, budget),
              *y = ruled_out(e, operand(op, 1), truth, budget);
        return (op->code == OP_AND) == truth ? either(e, x, y) : both(e, x, y);
    }
    if (op->code != OP_IF && op->code != OP_SELECT) return e->no;
    Value *arms[2];
    for (int i = 0; i < 2; i++) {
        Value *given =
            op->code == OP_IF ? operand(op->regions[i]->last, condition->index) : operand(op, 1 + i);
        Value *not_taken = ruled_out(e, operand(op, 0), i == 0, budget);
        arms[i] = either(e, not_taken, ruled_out(e, given, truth, budget));
    }
    return both(e, arms[0], arms[1]);
}

// Returns a bool known at launch, which is true only if the region is never entered.
static Value *is_skipped(Elaborator *e, const Region *region) {
    const Op *op = region->owner;
    if (op->code == OP_IF)
        return ruled_out(e, operand(op, 0), region == op->regions[0], &(int){MAX_CONDITION_PARTS});
    if (op->code != OP_FOR || !known_at_launch(e, operand(op, 0))) return e->no;
    return record_binary(e, OP_EQ, operand(op, 0), record_int(e, operand(op, 0)->type.element, 0));
}

static void record_requirement(Elaborator *e, Value *holds, const char *why) {
    for (const Region *region = e->b.before->parent; region->owner && spend(e, 1);
         region = region->owner->parent)
        holds = either(e, is_skipped(e, region), holds);
    Op *op = record_effect(e, OP_REQUIRE, VALUES(holds));
    op->at.text = why;
    op_move_before(op, launch_builder(e).before);
}

void execute_require(Elaborator *e, const Node *node) {
    Object holds = evaluate_condition(e, node->a, "require");
    locate(e, node->loc);
    if (is_poison(holds) || (holds.kind == KIND_CONSTANT && holds.bits)) return;
    if (holds.kind == KIND_CONSTANT) {
        complain(e, "this 'require' fails: %s", node->b->string);
        skip_statement(e);
    } else if (known_at_launch(e, holds.value)) {
        record_requirement(e, holds.value, node->b->string);
    } else {
        complain(
            e, "'require' may read only constants, sizes and scalar parameters; 'assert(condition, \"why\")' "
               "checks anything at run time");
    }
}

void require_always(Elaborator *e, Object holds, const char *why) {
    if (holds.kind == KIND_CONSTANT && !holds.bits) complain(e, "%s", why);
    if (holds.kind != KIND_DATA) return;
    Builder b = launch_builder(e);
    build_op(&b, OP_REQUIRE, VALUES(holds.value))->at.text = why;
}
