#include "model/lexicon.h"
#include "unit.h"

/* As in the reader, where each span's word lies in the same place. */
TEST(equal_words_have_one_copy_wherever_they_lie)
{
	struct lexicon lexicon = lexicon_new();
	const char *copies[200] = { NULL };
	char places[3][WORD_BYTES];

	for (int turn = 0; turn < 5000; turn++) {
		size_t number = random_below(ARRAY_SIZE(copies));
		char *word = places[random_below(ARRAY_SIZE(places))];

		snprintf(word, WORD_BYTES, "all%zu", number);
		copies[number] = copies[number] ?: lexicon_keep(&lexicon, word);
		assert_ptr_equal(lexicon_keep(&lexicon, word), copies[number]);
		assert_ptr_not_equal(copies[number], word);
		assert_string_equal(copies[number], word);
	}
	lexicon_free(&lexicon);
}

TEST(a_long_word_is_cut_and_an_empty_one_is_absent)
{
	struct lexicon lexicon = lexicon_new();

	assert_string_equal(lexicon_keep(&lexicon, "abcdefghijklmnopqrstuvwxyz"),
			    "abcdefghijklmnopqrstuvw");
	assert_null(lexicon_keep(&lexicon, ""));
	assert_null(lexicon_keep(&lexicon, NULL));
	lexicon_free(&lexicon);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_words_have_one_copy_wherever_they_lie),
		cmocka_unit_test(a_long_word_is_cut_and_an_empty_one_is_absent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
