/* One test case for the captures, one for the pattern and one for each time. */
#include "formats/diff_formats.h"
#include "formats/diff_words.h"
#include "formats/html.h"

static void put_line(const char *text, FILE *out)
{
	html_text(out, text);
	fputc('\n', out);
}

static void open_case(const char *name, FILE *out)
{
	fputs("    <testcase classname=\"commbpf.diff\" name=\"", out);
	html_text(out, name);
	fputs("\">", out);
}

/* GitLab shows an element's text and others its message, so both are given. */
static void open_result(const char *element, const char *message, FILE *out)
{
	fprintf(out, "<%s message=\"", element);
	html_text(out, message);
	fputs("\">", out);
}

static void put_captures(const struct diff *diff, FILE *out)
{
	open_case("captures", out);
	if (diff->verdict == DIFF_UNUSABLE) {
		open_result("error", diff_headline(diff).text, out);
		for (enum diff_side side = 0; side < DIFF_SIDES; side++)
			vector_for_each(&diff->runs[side], run)
				if (run->problem)
					put_line(diff_problem_phrase(run).text, out);
		fputs("</error>", out);
	}
	fputs("<system-out>", out);
	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		fprintf(out, "%s ", diff_side_names[side]);
		put_line(diff_side_phrase(diff, side).text, out);
	}
	vector_for_each(&diff->notes, note)
		put_line(*note, out);
	fputs("</system-out></testcase>\n", out);
}

static void put_pattern(const struct diff *diff, FILE *out)
{
	open_case("pattern", out);
	if (diff->changes.count) {
		open_result("failure", diff_change_phrase(diff, diff->changes.items).text, out);
		vector_for_each(&diff->changes, change)
			put_line(diff_change_phrase(diff, change).text, out);
		fputs("</failure>", out);
	}
	fputs("</testcase>\n", out);
}

static void put_time(const struct diff_time *time, FILE *out)
{
	const char *element = time->outcome == TIME_SLOWER  ? "failure"
			      : diff_time_is_unjudged(time) ? "skipped"
							    : NULL;
	struct phrase message = diff_time_phrase(time);
	char *name = diff_format("%s time of %s", time->key.kind.words[SPAN_TIMING],
				 diff_key_phrase(&time->key).text);

	open_case(name, out);
	if (element)
		open_result(element, message.text, out);
	else
		fputs("<system-out>", out);
	html_text(out, message.text);
	fprintf(out, "</%s></testcase>\n", element ?: "system-out");
	free(name);
}

void diff_print_junit(const struct diff *diff, FILE *out)
{
	bool usable = diff->verdict != DIFF_UNUSABLE;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite "
		"name=\"commbpf diff\" tests=\"%zu\" failures=\"%zu\" errors=\"%d\" "
		"skipped=\"%zu\">\n",
		1 + usable + diff->times.count, !!diff->changes.count + diff->regressions, !usable,
		diff->unjudged);
	put_captures(diff, out);
	if (usable)
		put_pattern(diff, out);
	vector_for_each(&diff->times, time)
		put_time(time, out);
	fputs("  </testsuite>\n</testsuites>\n", out);
}
