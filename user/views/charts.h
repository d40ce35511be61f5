/* The page's pictures, as inline SVG. */
#ifndef VIEWS_CHARTS_H
#define VIEWS_CHARTS_H

#include "analysis/summary.h"
#include "formats/sheet.h"

void chart_bandwidth(FILE *out, const struct summary *summary);

/* One for each library in the table of the matrix view. */
void chart_heat_maps(FILE *out, const struct sheet *matrix);

#endif
