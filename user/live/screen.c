#include "live/screen.h"

#include <curses.h>
#include <sys/mman.h>
#include <term.h>
#include <unistd.h>

#include "util/text.h"

enum { ALARM_COLORS = 1, MOST_KEYS_AT_ONCE = 64 };

struct screen_state {
	SCREEN *terminal;
	attr_t alarm, titles;
	int true_stderr; /* or -1, if it is not the terminal */
};

static bool can_move_cursor(void)
{
	int cause;

	if (setupterm(NULL, STDOUT_FILENO, &cause) != OK)
		return false;

	bool can = tigetstr("cup");

	del_curterm(cur_term);
	return can;
}

struct screen_state *screen_open(void)
{
	/* These would hide every change of size. */
	unsetenv("LINES");
	unsetenv("COLUMNS");

	SCREEN *terminal = can_move_cursor() ? newterm(NULL, stdout, stdin) : NULL;
	const char *no_color = getenv("NO_COLOR");

	if (!terminal)
		return NULL;

	struct screen_state *screen = NEW(struct screen_state);

	*screen = (struct screen_state){ terminal, A_BOLD, A_REVERSE, -1 };
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(0);
	curs_set(0);
	if (!(no_color && *no_color) && start_color() == OK && use_default_colors() == OK &&
	    init_pair(ALARM_COLORS, COLOR_RED, -1) == OK)
		screen->alarm |= COLOR_PAIR(ALARM_COLORS);

	int messages = isatty(STDERR_FILENO) ? memfd_create("messages", 0) : -1;

	if (messages >= 0) {
		screen->true_stderr = dup(STDERR_FILENO);
		dup2(messages, STDERR_FILENO);
		close(messages);
	}
	return screen;
}

static int count_lines(const char *text)
{
	int count = 0;

	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}

/* What lies beyond the right edge is cut off. */
static void draw_line(int y, const char *text, int length, attr_t style)
{
	attrset(style);
	mvhline(y, 0, ' ' | style, COLS);
	addnstr(text, MIN(length, COLS));
	attrset(A_NORMAL);
}

/* Breaks lines between words. Returns the row after the last. */
static int draw_wrapped(int y, int limit, const char *text, attr_t style)
{
	for (; *text && y < limit; y++) {
		int length = strcspn(text, "\n");

		if (length > COLS) {
			const char *space = memrchr(text, ' ', COLS + 1);

			length = space && space > text ? space - text : COLS;
		}
		draw_line(y, text, length, style);
		text += length + (text[length] == ' ' || text[length] == '\n');
	}
	return y;
}

static void draw_table(int y, int room, const char *text, attr_t titles)
{
	int rows = count_lines(text), shown = rows <= room ? rows : room - 1;
	char rest[32];

	for (int i = 0; i < shown; i++) {
		int length = strcspn(text, "\n");

		draw_line(y + i, text, length, i ? A_NORMAL : titles);
		text += length + 1;
	}
	if (shown > 0 && shown < rows)
		draw_line(y + shown, rest, snprintf(rest, sizeof(rest), "(%d more)", rows - shown),
			  A_NORMAL);
}

static void draw_last_message(int y)
{
	char tail[1024];
	off_t size = lseek(STDERR_FILENO, 0, SEEK_CUR);
	ssize_t length =
		pread(STDERR_FILENO, tail, sizeof(tail), MAX(size - (off_t)sizeof(tail), 0));

	if (length <= 0)
		return;
	tail[length - 1] = '\0';

	char *line = strrchr(tail, '\n');

	line = text_clean(line ? line + 1 : tail);
	draw_line(y, line, strlen(line), A_NORMAL);
}

static void draw_keys(int y, enum order current)
{
	move(y, 0);
	addstr("q quits; sort by");
	for (enum order order = 0; order < ORDERS; order++) {
		if (getcurx(stdscr) + (int)(strlen(" []") + strlen(order_names[order])) > COLS)
			return;
		addch(' ');
		attrset(order == current ? A_REVERSE : A_NORMAL);
		printw("[%c]%s", *order_names[order], order_names[order] + 1);
		attrset(A_NORMAL);
	}
}

void screen_draw(struct screen_state *screen, const struct frame *frame, enum order order)
{
	char *const *parts = frame->parts;

	erase();

	int y = draw_wrapped(0, LINES / 4 + 1, parts[FRAME_HEADING], A_NORMAL);

	y = draw_wrapped(y, LINES / 2, parts[FRAME_FINDINGS], screen->alarm) + 1;

	/* Each table has half of the room, and what the other leaves of its half. */
	int room = LINES - 3 - y, ops = count_lines(parts[FRAME_OPS]);
	int ranks = MIN(count_lines(parts[FRAME_RANKS]), MAX((room + 1) / 2, room - ops));

	draw_table(y, ranks, parts[FRAME_RANKS], screen->titles);
	draw_table(y + ranks + 1, room - ranks, parts[FRAME_OPS], screen->titles);
	if (screen->true_stderr >= 0 && LINES - 2 >= y)
		draw_last_message(LINES - 2);
	if (LINES > 1)
		draw_keys(LINES - 1, order);
	refresh();
}

enum screen_wish screen_take_keys(enum order *order)
{
	enum screen_wish wish = WISH_NOTHING;

	for (int i = 0, key; i < MOST_KEYS_AT_ONCE && (key = getch()) != ERR; i++) {
		if (key == 'q')
			return WISH_QUIT;
		for (enum order each = 0; each < ORDERS; each++)
			if (key == *order_names[each])
				*order = each;
		wish = WISH_REDRAW;
	}
	return wish;
}

void screen_close(struct screen_state *screen)
{
	endwin();
	delscreen(screen->terminal);
	if (screen->true_stderr >= 0) {
		char text[4096];

		lseek(STDERR_FILENO, 0, SEEK_SET);
		for (ssize_t length; (length = read(STDERR_FILENO, text, sizeof(text))) > 0;)
			(void)!write(screen->true_stderr, text, length);
		dup2(screen->true_stderr, STDERR_FILENO);
		close(screen->true_stderr);
	}
	free(screen);
}
