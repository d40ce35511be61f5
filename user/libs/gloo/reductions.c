#include "libs/gloo/reductions.h"

#include <stdio.h>

#include "libs/gloo/symbols.h"
#include "util/text.h"

static const char *dtype_of_reduction(const char *name)
{
	static const char *const templates[] = { "_ZN4gloo3sumI", "_ZN4gloo7productI",
						 "_ZN4gloo3minI", "_ZN4gloo3maxI" };
	/* PyTorch passes bool as uint8, so that one shows nothing. */
	static const char *const types[][2] = {
		{ "fE", "float32" },
		{ "dE", "float64" },
		{ "aE", "int8" },
		{ "hE", "" },
		{ "iE", "int32" },
		{ "lE", "int64" },
		{ "N3c104HalfE", "float16" },
		{ "NS_7float16E", "float16" },
		{ "N3c108BFloat16E", "bfloat16" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(templates); i++)
		for (size_t j = 0; gloo_starts_with(name, templates[i]) && j < ARRAY_SIZE(types);
		     j++)
			if (gloo_starts_with(name + strlen(templates[i]), types[j][0]))
				return strchr(name, '.') ? NULL : types[j][1];
	return NULL;
}

void gloo_list_reductions(struct gloo_reductions *reductions, const struct binary *binary,
			  const symbol_list *symbols)
{
	vector_for_each(symbols, symbol) {
		const char *dtype = dtype_of_reduction(symbol->name);
		struct gloo_reduction *entry = reductions->entries;
		uint64_t offset;

		if (!dtype || !binary_file_offset(binary, symbol->address, &offset))
			continue;
		while (entry->file_offset && entry->file_offset != offset &&
		       entry < &reductions->entries[GLOO_MOST_REDUCTIONS - 1])
			entry++;
		snprintf(entry->dtype, sizeof(entry->dtype), "%s", entry->file_offset ? "" : dtype);
		entry->file_offset = offset;
	}
}

const char *gloo_reduction_dtype(const struct gloo_reductions *reductions, uint64_t file_offset)
{
	for (size_t i = 0; i < GLOO_MOST_REDUCTIONS; i++) {
		const struct gloo_reduction *reduction = &reductions->entries[i];

		if (reduction->file_offset == file_offset && *reduction->dtype &&
		    memchr(reduction->dtype, '\0', sizeof(reduction->dtype)) &&
		    text_is_word(reduction->dtype))
			return reduction->dtype;
	}
	return NULL;
}
