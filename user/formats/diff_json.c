#include "formats/diff_formats.h"
#include "formats/diff_words.h"
#include "formats/json.h"
#include "formats/trace_schema.h"

enum { DIFF_FORMAT = 1 };

static const char *const side_keys[] = { "base", "new" };

static void put_key(yajl_gen json, const struct diff_key *key)
{
	for (enum span_word word = 0; word < SPAN_WORDS; word++)
		json_text_if_any(json, word_keys[word], key->kind.words[word]);
	json_integer_if_known(json, "nranks", key->kind.nranks);
	json_text_if_any(json, "members", key->members);
	json_integer_if_known(json, "size_class", key->kind.size_class);
	json_integer_if_known(json, "channels", key->kind.channels);
}

static void put_usage(yajl_gen json, const char *name, const struct diff_usage *usage)
{
	json_open_object(json, name);
	put_key(json, &usage->key);
	json_number(json, "calls", "%.15g", usage->calls.mean);
	json_number(json, "share", "%.6g", usage->share.mean);
	if (usage->size.count)
		json_number(json, "mean_bytes", "%.15g", usage->size.mean);
	if (usage->failed.most)
		json_number(json, "failed", "%.15g", usage->failed.mean);
	if (usage->unfinished.most)
		json_number(json, "unfinished", "%.15g", usage->unfinished.mean);
	json_close_object(json);
}

static void put_change(yajl_gen json, const struct diff *diff, const struct diff_change *change)
{
	static const char *const kinds[] = {
		[CHANGE_ADDED] = "added",
		[CHANGE_REMOVED] = "removed",
		[CHANGE_REPLACED] = "replaced",
		[CHANGE_COUNT] = "count",
		[CHANGE_SIZE] = "size",
		[CHANGE_FAILED] = "failed",
		[CHANGE_UNFINISHED] = "unfinished",
	};

	json_open_object(json, NULL);
	json_text(json, "kind", kinds[change->kind]);
	json_text(json, "message", diff_change_phrase(diff, change).text);
	put_key(json, &change->sides[DIFF_BASE].key);
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		if (change->sides[side].calls.most)
			put_usage(json, side_keys[side], &change->sides[side]);
	json_close_object(json);
}

static void put_time(yajl_gen json, const struct diff_time *time)
{
	static const char *const kinds[] = {
		[TIME_SAME] = "same",	[TIME_FASTER] = "faster",   [TIME_SLOWER] = "regression",
		[TIME_NOISY] = "noisy", [TIME_TOO_FEW] = "too_few",
	};

	json_open_object(json, NULL);
	json_text(json, "kind", kinds[time->outcome]);
	json_text(json, "message", diff_time_phrase(time).text);
	put_key(json, &time->key);
	json_time(json, "base_us", time->ns[DIFF_BASE]);
	json_time(json, "new_us", time->ns[DIFF_NEW]);
	json_number(json, "change", "%.6g", time->change);
	if (time->outcome != TIME_TOO_FEW) {
		json_number(json, "low", "%.6g", time->low);
		json_number(json, "high", "%.6g", time->high);
	}
	json_close_object(json);
}

static void put_inputs(yajl_gen json, const struct diff *diff)
{
	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		json_open_object(json, side_keys[side]);
		json_text(json, "path", diff->paths[side]);
		json_integer(json, "runs", diff->runs[side].count);
		json_close_object(json);
	}
	json_open_array(json, "problems");
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		vector_for_each(&diff->runs[side], run) {
			if (!run->problem)
				continue;
			json_open_object(json, NULL);
			json_text(json, "side", side_keys[side]);
			json_text(json, "run", run->name);
			json_text(json, "message", run->problem);
			json_close_object(json);
		}
	json_close_array(json);
}

void diff_print_json(const struct diff *diff, FILE *out)
{
	yajl_gen json = json_new(out, true);

	json_open_object(json, NULL);
	json_integer(json, "format", DIFF_FORMAT);
	json_text(json, "verdict", diff_verdict_names[diff->verdict]);
	json_text(json, "message", diff_headline(diff).text);
	json_number(json, "fail_on", "%g", diff->fail_on);
	if (diff->verdict != DIFF_UNUSABLE) {
		json_text(json, "counts", diff->exact ? "exact" : "proportions");
		json_flag(json, "pattern_only", !diff->times.count);
	}
	put_inputs(json, diff);
	json_open_array(json, "changes");
	vector_for_each(&diff->times, time)
		if (time->outcome == TIME_SLOWER)
			put_time(json, time);
	vector_for_each(&diff->changes, change)
		put_change(json, diff, change);
	json_close_array(json);
	json_open_array(json, "too_rare");
	vector_for_each(&diff->doubts, change)
		put_change(json, diff, change);
	json_close_array(json);
	json_open_array(json, "times");
	vector_for_each(&diff->times, time)
		put_time(json, time);
	json_close_array(json);
	json_open_array(json, "notes");
	vector_for_each(&diff->notes, note)
		json_text(json, NULL, *note);
	json_close_array(json);
	json_close_object(json);
	yajl_gen_free(json);
}
