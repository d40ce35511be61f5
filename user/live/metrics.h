/* A monitor's account in Prometheus's text format. docs/metrics.md has its fixed names. */
#ifndef LIVE_METRICS_H
#define LIVE_METRICS_H

#include <stdio.h>

#include "live/durations.h"
#include "live/monitor.h"

#define METRICS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_print(const struct monitor *monitor, const struct durations *durations, FILE *out);

#endif
