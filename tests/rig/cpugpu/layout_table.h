#ifndef CPUGPU_LAYOUT_TABLE_H
#define CPUGPU_LAYOUT_TABLE_H

#include "layout.h"

/* The recorded layout of a version that ships without DWARF, or NULL if there is none. */
const struct layout *layout_recorded(int version);

#endif
