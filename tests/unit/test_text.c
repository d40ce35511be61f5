#include <locale.h>

#include "unit.h"
#include "util/text.h"

TEST(cleaning_replaces_each_byte_that_is_not_printable_utf8)
{
	static const char *const cases[][2] = {
		{ "", "" },
		{ " plain \"text\" ~", " plain \"text\" ~" },
		{ "caf\u00e9 \u6f22 \U0001f600", "caf\u00e9 \u6f22 \U0001f600" },
		{ "\t\n\x1b[2J\x7f", "???[2J?" },
		{ "C1 control \xc2\x9b", "C1 control ??" },
		{ "stray \x80\xff", "stray ??" },
		{ "overlong \xc0\xaf", "overlong ??" },
		{ "surrogate \xed\xa0\x80", "surrogate ???" },
		{ "past Unicode \xf4\x90\x80\x80", "past Unicode ????" },
		{ "cut short \xe6\xbc", "cut short ??" },
		{ "\xe6\u00e9 recovers", "?\u00e9 recovers" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *text = must(strdup(cases[i][0]));

		assert_string_equal(text_clean(text), cases[i][1]);
		free(text);
	}
}

TEST(a_copy_stops_at_the_length_the_end_or_the_room)
{
	static const char unterminated[3] = { 'a', '\n', 'c' };
	char to[5];

	assert_string_equal(text_copy(to, sizeof(to), unterminated, 3), "a?c");
	assert_string_equal(text_copy(to, sizeof(to), "abcdef", 2), "ab");
	assert_string_equal(text_copy(to, sizeof(to), "a\0cdef", 6), "a");
	assert_string_equal(text_copy(to, sizeof(to), "abcdef", 6), "abcd");
	assert_string_equal(text_copy(to, sizeof(to), "abc\u00e9", 5), "abc?");
}

TEST(hex_is_a_prefix_and_one_to_sixteen_digits)
{
	static const char *const bad[] = { "",	   "0x",   "12",    "0xg",  "0x1 ",
					   " 0x1", "0x-1", "0x0x1", "-0x1", "0x10000000000000000" };
	uint64_t value = 1;

	assert_true(text_to_hex("0x0", &value));
	assert_int_equal(value, 0);
	assert_true(text_to_hex("0xFEDCba9876543210", &value));
	assert_int_equal(value, 0xfedcba9876543210);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		check(!text_to_hex(bad[i], &value), "'%s' was accepted", bad[i]);
}

TEST(a_word_has_only_ascii_letters_digits_and_underscores)
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

	for (int byte = 1; byte < 256; byte++)
		check(text_is_word((char[]){ 'a', (char)byte, 'z', 0 }) == !!strchr(allowed, byte),
		      "byte %#x", byte);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cleaning_replaces_each_byte_that_is_not_printable_utf8),
		cmocka_unit_test(a_copy_stops_at_the_length_the_end_or_the_room),
		cmocka_unit_test(hex_is_a_prefix_and_one_to_sixteen_digits),
		cmocka_unit_test(a_word_has_only_ascii_letters_digits_and_underscores),
	};

	setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
