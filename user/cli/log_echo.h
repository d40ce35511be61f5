/*
 * Shows recovered log lines on stderr. They can fill it, so while there is an echo all that is
 * printed there goes through a thread, in order, and the capture never waits for it.
 */
#ifndef CLI_LOG_ECHO_H
#define CLI_LOG_ECHO_H

#include <signal.h>

#include "model/trace.h"

struct log_echo;

/* `lead` is printed before each line. */
struct log_echo *log_echo_new(const char *lead);

void log_echo_add(struct log_echo *echo, struct event event);

/* Gives stderr back, as a forked child needs, since it lacks the thread. */
void log_echo_leave(const struct log_echo *echo);

/* Waits for stderr to take the rest, unless it takes nothing while `impatient`. Frees the echo. */
void log_echo_finish(struct log_echo *echo, const volatile sig_atomic_t *impatient);

#endif
