/* Where the probes go in PyTorch's ProcessGroupGloo. */
#ifndef LIBS_GLOO_SITES_H
#define LIBS_GLOO_SITES_H

#include "libs/library.h"

bool gloo_has_process_group(const symbol_list *symbols);

/* Each adds all of its sites or none, since a start with no end would look like a hang. */
bool gloo_add_work_sites(struct build *build, const struct binary *binary,
			 const symbol_list *symbols);
bool gloo_add_request_sites(struct build *build, const struct binary *binary,
			    const symbol_list *symbols);

#endif
