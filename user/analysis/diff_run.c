#include "analysis/diff_run.h"

#include "util/text.h"

char *diff_format(const char *format, ...)
{
	va_list values;

	va_start(values, format);

	char *text = text_clean(text_vformat(format, values));

	va_end(values);
	return text;
}

void diff_run_reject(struct diff_run *run, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	run->problem = run->problem ?: text_clean(text_vformat(format, values));
	va_end(values);
}

double diff_run_calls(const struct diff_run *run)
{
	double calls = 0;

	vector_for_each(&run->rows, row)
		calls += row->calls;
	return calls;
}

void diff_run_free(struct diff_run *run)
{
	vector_for_each(&run->rows, row)
		free(row->members);
	free(run->rows.items);
	free((char *)run->selection.comm);
	free(run->problem);
	free(run->name);
}

void diff_runs_free(diff_runs *runs)
{
	vector_for_each(runs, run)
		diff_run_free(run);
	free(runs->items);
}
