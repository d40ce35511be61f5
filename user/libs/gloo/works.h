/* A collective's span is one of PyTorch's works: enqueued, then executed on a worker thread. */
#ifndef LIBS_GLOO_WORKS_H
#define LIBS_GLOO_WORKS_H

#include "libs/gloo/build.h"
#include "libs/gloo/state.h"

void gloo_on_enqueue(struct gloo_state *state, struct source *source,
		     const struct gloo_enqueue_record *record);
void gloo_on_execute(struct gloo_state *state, struct source *source,
		     const struct gloo_work_record *record);
void gloo_on_call(struct gloo_state *state, struct source *source, const struct gloo_build *build,
		  const struct gloo_call_record *record);
void gloo_on_finish(struct gloo_state *state, struct source *source,
		    const struct gloo_work_record *record);

#endif
