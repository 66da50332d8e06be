// What the two files of the verifier share. Each check returns NULL, or what is wrong.
#ifndef HEDDLE_IR_VERIFY_H
#define HEDDLE_IR_VERIFY_H

#include "text.h"

#define NEED(condition, fault)          \
    do {                                \
        if (!(condition)) return fault; \
    } while (0)

#define CHECK(check)                  \
    do {                              \
        const char *fault_ = (check); \
        if (fault_) return fault_;    \
    } while (0)

// The op's own rules. Needs: it matches its row of the op table, and it and its regions have passed the rest.
const char *verify_op_rules(const Kernel *kernel, const Op *op);

#endif
