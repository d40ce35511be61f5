/*
 * Traces in other tools' formats; see docs/exports.md. Each function fails, and writes nothing, if
 * the input has nothing for its format.
 */
#ifndef FORMATS_EXPORT_H
#define FORMATS_EXPORT_H

#include "formats/export_input.h"
#include "formats/export_output.h"

bool export_nccl_plugin(struct export_input *input, struct export_output *output,
			struct error *error);
bool export_armci_profile(struct export_input *input, struct export_output *output,
			  struct error *error);
bool export_inspector(struct export_input *input, struct export_output *output,
		      struct error *error);
bool export_ndjson(struct export_input *input, struct export_output *output, struct error *error);

#endif
