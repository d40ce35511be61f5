#include "model/lexicon.h"

#include <stdlib.h>

struct word {
	char text[WORD_BYTES];
};

struct lexicon lexicon_new(void)
{
	return (struct lexicon){ .words = TABLE_OF(struct word) };
}

static const char *look_up(struct lexicon *lexicon, const char *word)
{
	struct word key = { "" };

	strncpy(key.text, word, sizeof(key.text) - 1);
	return memcpy(table_obtain(&lexicon->words, &key, sizeof(key)), &key, sizeof(key));
}

const char *lexicon_keep(struct lexicon *lexicon, const char *word)
{
	if (!word || !*word)
		return NULL;

	/* Where a word lies and how it starts is a good guess at which it is. */
	uint64_t guess = (uintptr_t)word + (uint8_t)word[0] + ((uint8_t)word[1] << 8);
	const char **recent = &lexicon->recent[guess * UINT64_C(0x9e3779b97f4a7c15) >>
					       (64 - LEXICON_RECENT_BITS)];

	if (!*recent || strcmp(*recent, word) != 0)
		*recent = look_up(lexicon, word);
	return *recent;
}

void lexicon_free(struct lexicon *lexicon)
{
	table_clear(&lexicon->words, free);
	*lexicon = lexicon_new();
}
