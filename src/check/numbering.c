// Value numbering across roles, by partition refinement: values start out equal if the same kind of op makes
// them, and are separated when their inputs are. A number stands for a function of the trips of the loops
// around the value, so a trip is known by its depth alone, and the loops need not have been matched first.
#include "schedule.h"

#include <string.h>

enum { MAX_HOPS = 4 * MAX_ROLES }; // bounds the walk if roles only feed each other's puts

typedef struct Numbered {
    const Value *value;
    Values inputs;
    const Value *next; // of a carried value
    int visited;       // how many of the inputs have been visited
    int number, previous;
    bool varies;
} Numbered;

typedef enum { MADE_BY_OP, MADE_BY_REGION, MADE_BY_TRIP, MADE_UNIQUELY } Made;

typedef struct Label {
    Made made;
    int detail, index;
    Type type;
    uint64_t bits;
} Label;

typedef struct Labelled {
    const Attributes *at;
    int number;
    struct Labelled *next;
} Labelled;

typedef struct Numbering {
    Model *model;
    Map written, labels;
    int label_count;
    VEC(Numbered *) order; // inputs first
} Numbering;

// Looks through changes of layout, and through channels.
static const Value *original(const Model *model, const Value *value) {
    for (int hops = 0; hops < MAX_HOPS; hops++) {
        const Op *put = info_of(model, value)->source;
        if (put) notes_of(model, put)->forwards = notes_of(model, value->op)->forwards = true;
        if (!put && !defined_by(value, OP_CONVERT)) return value;
        value = put ? operand(put, 1) : operand(value->op, 0);
    }
    return value;
}

static Numbered *numbered_of(const Model *model, const Value *value) {
    const ValueInfo *info = info_of(model, original(model, value));
    return info->numbered_in == model->grid ? info->numbered : NULL;
}

static int loop_depth(const Op *op) {
    int depth = 0;
    for (; op && op->code != OP_GRID; op = parent_op(op)) depth += op->code != OP_IF && op->code != OP_ROLE;
    return depth;
}

// Whether the op gives the same results wherever it has the same operands.
static bool repeats(const Numbering *numbering, const Op *op) {
    if (op->code == OP_LOAD) return !map_get_pointer(&numbering->written, access_owner(op));
    // The order of a sum of floats depends on the layout.
    bool sums = op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_DOT;
    for (int i = 0; sums && i < op->results.count; i++)
        if (element_is_float(result(op, i)->type.element)) return false;
    return !op_is(op, EFFECTS);
}

static void add_input(Numbering *numbering, Numbered *numbered, Value *input) {
    VEC_PUSH(numbering->model->arena, &numbered->inputs, input);
}

static void add_inputs(Numbering *numbering, Numbered *numbered, const Values *inputs) {
    VEC_EACH(input, inputs) add_input(numbering, numbered, *input);
}

static void describe_argument(Numbering *numbering, Numbered *numbered, Label *label) {
    const Value *value = numbered->value;
    const Op *owner = value->region->owner;
    label->made = owner->code == OP_FOR && !value->index ? MADE_BY_TRIP : MADE_BY_REGION;
    label->detail = loop_depth(owner);
    if (owner->code != OP_FOR) {
        label->index = value->index + 1;
    } else if (value->index) {
        add_input(numbering, numbered, *loop_initial(owner, value->index - 1));
        numbered->next = *loop_next(owner, value->index - 1);
    }
}

static void describe_result(Numbering *numbering, Numbered *numbered, Label *label) {
    const Op *op = numbered->value->op;
    int index = numbered->value->index;
    label->detail = op->code == OP_IF ? OP_SELECT : (int)op->code;
    label->bits = op->at.bits;
    if (op->code == OP_IF) {
        add_input(numbering, numbered, operand(op, 0));
        for (int arm = 0; arm < 2; arm++)
            add_input(numbering, numbered, operand(op->regions[arm]->last, index));
    } else if (op->code == OP_FOR) {
        add_input(numbering, numbered, operand(op, 0));
        add_input(numbering, numbered, *loop_again(op));
        add_input(numbering, numbered, loop_argument(op, index));
    } else {
        label->index = index;
        add_inputs(numbering, numbered, &op->operands);
        if (op->regions[0]) add_inputs(numbering, numbered, &op->regions[0]->last->operands);
    }
}

static int label_number(Numbering *numbering, const Label *label, const Attributes *at) {
    Labelled *first = map_get(&numbering->labels, label, sizeof *label);
    for (const Labelled *known = first; known; known = known->next)
        if (attributes_equal(known->at, at)) return known->number;
    Labelled *fresh = NEW(numbering->model->arena, Labelled);
    *fresh = (Labelled){at, numbering->label_count++, first};
    map_put(numbering->model->arena, &numbering->labels, label, sizeof *label, fresh);
    return fresh->number;
}

static Numbered *describe(Numbering *numbering, const Value *value) {
    static const Attributes no_attributes;
    const Model *model = numbering->model;
    Numbered *numbered = info_of(model, value)->numbered = NEW(model->arena, Numbered);
    info_of(model, value)->numbered_in = model->grid;
    numbered->value = value;
    Label label;
    memset(&label, 0, sizeof label); // It is compared as bytes.
    label.type = value->type;
    const Op *op = value->op;
    bool inside = defined_inside(value, model->grid);
    bool plain = op && !op->regions[0];
    if (inside && !op) {
        describe_argument(numbering, numbered, &label);
    } else if (op && repeats(numbering, op) && (inside || (plain && op->code != OP_LOAD))) {
        describe_result(numbering, numbered, &label);
        numbered->varies = op->code == OP_CLUSTER_RANK;
    } else {
        label.made = MADE_UNIQUELY;
        label.detail = value->id;
        numbered->varies = inside;
    }
    bool hinted = !op || op->code == OP_IF || op->code == OP_FOR;
    numbered->number = label_number(numbering, &label, hinted ? &no_attributes : &op->at);
    return numbered;
}

// Visits values depth first, without recursion, since a chain of scalars may be as long as the program.
static void collect(Numbering *numbering, Values *roots) {
    const Model *model = numbering->model;
    VEC(Numbered *) stack = {0};
    for (int i = 0; i < roots->count; i++) {
        const Value *root = original(model, roots->items[i]);
        if (!numbered_of(model, root)) VEC_PUSH(model->arena, &stack, describe(numbering, root));
        while (stack.count) {
            Numbered *top = stack.items[stack.count - 1];
            if (top->visited < top->inputs.count) {
                const Value *input = original(model, top->inputs.items[top->visited++]);
                if (!numbered_of(model, input)) VEC_PUSH(model->arena, &stack, describe(numbering, input));
                continue;
            }
            if (top->next) VEC_PUSH(model->arena, roots, (Value *)top->next);
            VEC_PUSH(model->arena, &numbering->order, top);
            stack.count--;
        }
    }
}

static void sort_pair(int *pair) {
    int least = (int)min_of(pair[0], pair[1]);
    pair[1] = (int)max_of(pair[0], pair[1]);
    pair[0] = least;
}

// Refines the partition once. Returns a count that stops growing at the fixed point.
static int refine(Numbering *numbering) {
    const Model *model = numbering->model;
    Arena arena = {0};
    Map classes = {0};
    int varying = 0;
    VEC_EACH(it, &numbering->order) (*it)->previous = (*it)->number;
    VEC_EACH(it, &numbering->order) {
        Numbered *numbered = *it;
        const Numbered *next = numbered->next ? numbered_of(model, numbered->next) : numbered;
        int key[numbered->inputs.count + 2], count = 0;
        key[count++] = numbered->previous;
        key[count++] = next->previous;
        numbered->varies |= next->varies;
        VEC_EACH(input, &numbered->inputs) {
            key[count++] = numbered_of(model, *input)->number;
            numbered->varies |= numbered_of(model, *input)->varies;
        }
        const Op *op = numbered->value->op;
        if (op && op_is(op, COMMUTES) && numbered->inputs.count == 2) sort_pair(&key[count - 2]);
        const Numbered *same = map_get(&classes, key, sizeof key);
        numbered->number = same ? same->number : (int)classes.count;
        if (!same) map_put(&arena, &classes, key, sizeof key, numbered);
        varying += numbered->varies;
    }
    arena_free(&arena);
    return (int)classes.count + varying;
}

void number_values(Model *model, Values roots) {
    Numbering numbering = {.model = model};
    EACH_OP_DEEP(op, model->grid->regions[0])
        if (op_is(op, WRITES)) map_put_pointer(model->arena, &numbering.written, access_owner(op), op);
    collect(&numbering, &roots);
    for (int before = NONE, after = 0; before != after;) {
        before = after;
        after = refine(&numbering);
    }
}

int number_of(const Model *model, const Value *value) {
    return numbered_of(model, value)->number;
}

bool varies_by_block(const Model *model, const Value *value) {
    return numbered_of(model, value)->varies;
}
