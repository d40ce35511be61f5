/* Keeps one copy of each of the spans' words, so that they can be held and compared as pointers. */
#ifndef MODEL_LEXICON_H
#define MODEL_LEXICON_H

#include "model/span.h"
#include "util/table.h"

enum { LEXICON_RECENT_BITS = 6 };

struct lexicon {
	struct table words;
	const char *recent[1 << LEXICON_RECENT_BITS];
};

struct lexicon lexicon_new(void);

/* The copy has WORD_BYTES, padded with zeros, and a longer word is cut. NULL and "" give NULL. */
const char *lexicon_keep(struct lexicon *lexicon, const char *word);

void lexicon_free(struct lexicon *lexicon);

#endif
