// What signals.c offers the rest of this folder.
#ifndef HEDDLE_SUPPORT_SIGNALS_H
#define HEDDLE_SUPPORT_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

// Follows every internal error.
#define PLEASE_REPORT "This is a fault in Heddle. Please report it with the program and the command.\n"

sigset_t hold_interrupts(void); // in this thread; returns the signals that it had blocked before
bool interrupt_is_pending(void);

#endif
