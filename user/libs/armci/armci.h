#ifndef LIBS_ARMCI_ARMCI_H
#define LIBS_ARMCI_ARMCI_H

#include "libs/library.h"

extern const struct library armci_library;

#endif
