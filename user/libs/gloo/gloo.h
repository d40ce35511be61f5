#ifndef LIBS_GLOO_GLOO_H
#define LIBS_GLOO_GLOO_H

#include "libs/library.h"

extern const struct library gloo_library;

#endif
