#include "diagnosis/finding_formats.h"

#include <inttypes.h>

#include "formats/html.h"
#include "util/text.h"

enum { MOST_SUSPECTS_SHOWN = 8 };

const char *const finding_kind_names[FINDING_KINDS] = {
	[FOUND_MISMATCH] = "mismatch",	 [FOUND_DEADLOCK] = "deadlock",
	[FOUND_EXITED] = "exited",	 [FOUND_HANG] = "hang",
	[FOUND_STRAGGLER] = "straggler", [FOUND_SLOW_LINK] = "slow_link",
};

/* A script that is run through its first line has the interpreter first, too. */
static bool runs_python(const struct ledger_process *process)
{
	const char *command = process->who->command;
	size_t length = strcspn(command, " ");
	const char *slash = memrchr(command, '/', length);

	return !process->exited && strncmp(slash ? slash + 1 : command, "python", 6) == 0;
}

typedef void line_printer(FILE *out, const char *line);

static void print_suspect(const struct suspect *suspect, line_printer *print, FILE *out)
{
	const struct known_process *who = suspect->process->who;
	struct error line = { "Process" };

	if (who->world_rank != UNKNOWN)
		fail(&line, "Rank %d is process", who->world_rank);
	fail(&line, "%s %d on %.64s", line.text, who->pid, who->host);
	if (suspect->device != UNKNOWN)
		fail(&line, "%s, with GPU %d", line.text, suspect->device);
	if (runs_python(suspect->process))
		fail(&line, "%s. To see where it is, run there: py-spy dump --pid %d", line.text,
		     who->pid);
	else
		fail(&line, "%s.", line.text);
	print(out, text_clean(line.text));
}

static void print_details(const struct finding *finding, line_printer *print, FILE *out)
{
	vector_for_each(&finding->evidence, line)
		print(out, *line);
	for (size_t i = 0; i < MIN(finding->suspects.count, MOST_SUSPECTS_SHOWN); i++)
		if (finding->suspects.count > 1 || runs_python(finding->suspects.items[i].process))
			print_suspect(&finding->suspects.items[i], print, out);
	if (finding->suspects.count > MOST_SUSPECTS_SHOWN)
		print(out, "--json lists the rest of them.");
}

static void print_indented(FILE *out, const char *line)
{
	fprintf(out, "    %s\n", line);
}

void findings_print_text(const struct findings *findings, FILE *out)
{
	vector_for_each(&findings->list, finding) {
		fprintf(out, "%s: %s\n", finding_kind_names[(*finding)->kind], (*finding)->message);
		print_details(*finding, print_indented, out);
		fputc('\n', out);
	}
}

static const char *absence_of(const struct findings *findings)
{
	return findings->is_blind ? "Nothing was found, but this cannot rule a fault out."
				  : "No hang, mismatch, straggler or slow link was found.";
}

void findings_print_verdict(const struct findings *findings, FILE *out)
{
	findings_print_text(findings, out);
	if (!findings->list.count)
		fprintf(out, "%s\n", absence_of(findings));
	vector_for_each(&findings->notes, note)
		fprintf(out, "%s\n", *note);
}

void findings_print_html(const struct findings *findings, FILE *out)
{
	vector_for_each(&findings->list, finding) {
		fprintf(out, "<div class=finding><p><b>%s:</b> ",
			finding_kind_names[(*finding)->kind]);
		html_text(out, (*finding)->message);
		fputs("</p>\n", out);
		print_details(*finding, html_notes, out);
		fputs("</div>\n", out);
	}
	if (!findings->list.count)
		html_element(out, "p", "%s", absence_of(findings));
	vector_for_each(&findings->notes, note)
		html_notes(out, *note);
}

static void put_texts(yajl_gen json, const char *key, char *const *texts, size_t count)
{
	json_open_array(json, key);
	for (size_t i = 0; i < count; i++)
		json_text(json, NULL, texts[i]);
	json_close_array(json);
}

static void put_suspect(yajl_gen json, const struct suspect *suspect)
{
	const struct known_process *who = suspect->process->who;

	json_open_object(json, NULL);
	json_text_if_any(json, "host", who->host);
	json_text_if_any(json, "pod", who->pod);
	json_integer_if_known(json, "pid", who->pid);
	json_integer_if_known(json, "world_rank", who->world_rank);
	json_integer_if_known(json, "rank", suspect->rank);
	json_integer_if_known(json, "device", suspect->device);
	if (runs_python(suspect->process) && who->pid != UNKNOWN) {
		char command[48];

		snprintf(command, sizeof(command), "py-spy dump --pid %d", who->pid);
		json_text(json, "inspect", command);
	}
	json_close_object(json);
}

static void put_finding(yajl_gen json, const struct finding *finding)
{
	char id[24] = "";

	if (finding->comm)
		snprintf(id, sizeof(id), "0x%016" PRIx64, finding->comm->id);
	json_open_object(json, NULL);
	json_text(json, "kind", finding_kind_names[finding->kind]);
	json_text(json, "message", finding->message);
	json_open_array(json, "ranks");
	vector_for_each(&finding->ranks, rank)
		json_integer(json, NULL, *rank);
	json_close_array(json);
	json_open_array(json, "processes");
	vector_for_each(&finding->suspects, suspect)
		put_suspect(json, suspect);
	json_close_array(json);
	json_text_if_any(json, "lib", finding->lib);
	json_text_if_any(json, "comm", id);
	if (finding->comm)
		json_integer_if_known(json, "nranks", finding->comm->nranks);
	json_text_if_any(json, "op", finding->op);
	json_integer_if_known(json, "seq", finding->seq);
	json_integer_if_known(json, "channel", finding->channel);
	json_integer_if_known(json, "peer", finding->peer);
	if (finding->stalled_ns != UNKNOWN)
		json_time(json, "stalled_us", finding->stalled_ns);
	vector_for_each(&finding->figures, figure)
		if (figure->word)
			json_text(json, figure->key, figure->word);
		else
			json_number(json, figure->key, "%.9g", figure->value);
	put_texts(json, "evidence", finding->evidence.items, finding->evidence.count);
	json_close_object(json);
}

void findings_put_json(const struct findings *findings, yajl_gen json)
{
	json_open_array(json, "findings");
	vector_for_each(&findings->list, finding)
		put_finding(json, *finding);
	json_close_array(json);
	json_flag(json, "conclusive", !findings->is_blind);
	put_texts(json, "notes", findings->notes.items, findings->notes.count);
}
