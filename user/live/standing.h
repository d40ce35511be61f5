/* What a round of readings shows: hangs, and what each process has under way. */
#ifndef LIVE_STANDING_H
#define LIVE_STANDING_H

#include "capture/rounds.h"
#include "live/notices.h"

/* Replaces the notices, and what the roster has from the round before. */
void standing_take(const struct rounds *rounds, struct roster *roster, notice_list *notices);

#endif
