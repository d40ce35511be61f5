/* Draws frames on the whole terminal, and takes keys from it. */
#ifndef LIVE_SCREEN_H
#define LIVE_SCREEN_H

#include "live/frame.h"

struct screen_state;

/* NULL if the terminal is unknown or cannot move its cursor. Messages wait for screen_close(). */
struct screen_state *screen_open(void);

void screen_draw(struct screen_state *screen, const struct frame *frame, enum order order);

enum screen_wish { WISH_NOTHING, WISH_REDRAW, WISH_QUIT };

/* Never waits. */
enum screen_wish screen_take_keys(enum order *order);

void screen_close(struct screen_state *screen);

#endif
