/* Reads what `report --json` wrote. */
#ifndef FORMATS_SUMMARY_READER_H
#define FORMATS_SUMMARY_READER_H

#include "analysis/diff_run.h"

enum summary_file {
	FILE_IS_SUMMARY, /* or something that was cut short before it showed what it is */
	FILE_IS_TRACE,
	FILE_IS_BAD
};

/*
 * Fills in a run that has only its name, and notes there what makes it unusable. Of a trace it
 * reads only as far as the start event. Closes `fd`. An error does not name the file.
 */
enum summary_file summary_read(int fd, struct diff_run *run, struct error *error);

#endif
