/* A capture, from finding the job to its last span. Call these in the order given. */
#ifndef CAPTURE_CAPTURE_H
#define CAPTURE_CAPTURE_H

#include "model/trace.h"
#include "target/process.h"

struct capture;

/* Finds the targets and loads the probes. The targets are not touched yet. */
struct capture *capture_new(const pid_list *roots, enum detail detail, struct error *error);

/* Places the probes, which record nothing until the start. */
bool capture_attach(struct capture *capture, struct error *error);

void capture_start(struct capture *capture, struct sink sink);

/* Waits at most this long, or for a signal, then decodes. False once every target has exited. */
bool capture_poll(struct capture *capture, int timeout_ms);

uint64_t capture_lost(const struct capture *capture);

/* Removes the probes, drains the rings and delivers the open spans and the end. */
void capture_stop(struct capture *capture, const char *reason);

/* Can be called at any stage. */
void capture_free(struct capture *capture);

#endif
