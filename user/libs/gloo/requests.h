/* Sends and receives. The caller's thread posts one, and learns its outcome by waiting for it. */
#ifndef LIBS_GLOO_REQUESTS_H
#define LIBS_GLOO_REQUESTS_H

#include "gloo_records.h"
#include "libs/gloo/state.h"

void gloo_on_post(struct gloo_state *state, struct source *source,
		  const struct gloo_post_record *record);
void gloo_on_posted(struct gloo_state *state, const struct source *source,
		    const struct gloo_request_record *record);
void gloo_on_waited(struct gloo_state *state, const struct source *source,
		    const struct gloo_request_record *record);

#endif
