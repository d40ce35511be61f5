/* The formatter of log records, against the C library's snprintf. */
#include "libs/logs/format.h"
#include "libs/logs/names.h"
#include "unit.h"

struct line {
	struct log_record record;
	char format[LOG_STRING_BYTES], expected[LOG_TEXT_BYTES];
};

#define append(buffer, ...) \
	snprintf((buffer) + strlen(buffer), sizeof(buffer) - strlen(buffer), __VA_ARGS__)
#define any_of(array) ((array)[random_below(ARRAY_SIZE(array))])

static void add(struct log_record *record, enum log_kind kind, uint64_t value)
{
	record->kinds[record->count] = kind;
	record->values[record->count++] = value;
}

static uint64_t add_to_pool(struct log_record *record, const char *string)
{
	uint64_t at = record->pool_bytes;

	record->pool_bytes = stpcpy(record->pool + at, string) + 1 - record->pool;
	return at;
}

/* Adds a width or a precision: none, digits or a star. */
static void add_number(struct line *line, char *conversion, const char *lead, int *stars,
		       int *count)
{
	if (one_in(2))
		return;
	if (one_in(2)) {
		sprintf(conversion + strlen(conversion), "%s%d", lead, 1 + (int)random_below(24));
		return;
	}
	sprintf(conversion + strlen(conversion), "%s*", lead);
	stars[*count] = (int)random_below(49) - 24;
	/* The upper half of an int's register is anything. */
	add(&line->record, LOG_INTEGER, (uint32_t)stars[(*count)++] | random_bits() << 32);
}

#define expect(value) \
	(count == 2   ? append(line->expected, conversion, stars[0], stars[1], value) \
	 : count == 1 ? append(line->expected, conversion, stars[0], value) \
		      : append(line->expected, conversion, value))

static void add_conversion(struct line *line)
{
	static const char *const lengths[] = { "", "h", "hh", "l", "ll", "z", "j", "t" };
	static const char *const strings[] = { "", "a", "100%s %n", "a longer string than most",
					       NULL };
	static const double reals[] = { 0, -0.0, 0.1, -2.5, 1e-9, 123456.789, 1e30, INFINITY, NAN };
	static const char letters[] = { "diouxXaAeEfFgGcpss" };
	char conversion[32] = "%", letter = letters[random_below(strlen(letters))];
	uint64_t bits = random_bits() >> random_below(64);
	int stars[2], count = 0;

	for (int i = random_below(4); i > 0; i--)
		append(conversion, "%c", "-+ #0"[random_below(5)]);
	add_number(line, conversion, "", stars, &count);
	add_number(line, conversion, ".", stars, &count);
	append(conversion, "%s%c", strchr("diouxX", letter) ? any_of(lengths) : "", letter);
	if (letter == 's') {
		const char *string = any_of(strings);

		add(&line->record, string ? LOG_STRING : LOG_NULL,
		    string ? add_to_pool(&line->record, string) : 0);
		expect(string);
	} else if (strchr("aAeEfFgG", letter)) {
		double real = any_of(reals);

		memcpy(&bits, &real, sizeof(bits));
		add(&line->record, LOG_DOUBLE, bits);
		expect(real);
	} else {
		bits = letter == 'c' ? bits << 8 | 'q' : one_in(2) ? -bits : bits;
		add(&line->record, LOG_INTEGER, bits);
		expect(bits);
	}
	append(line->format, "%s", conversion);
}

static struct log_text format_line(struct line *line)
{
	struct log_text text;

	line->record.kinds[LOG_FORMAT] = LOG_STRING;
	line->record.values[LOG_FORMAT] = add_to_pool(&line->record, line->format);
	log_format(&line->record, &text);
	return text;
}

TEST(lines_equal_those_of_snprintf)
{
	for (uint64_t seed = 0; seed < 20000; seed++) {
		struct line line = { .record.count = LOG_FIRST_VALUE };

		random_state = seed;
		for (int i = random_below(9); i > 0; i--) {
			add_conversion(&line);
			if (one_in(2)) {
				append(line.format, "d %%%%s");
				append(line.expected, "d %%s");
			}
		}
		struct log_text text = format_line(&line);

		check(strcmp(text.text, line.expected) == 0, "'%s' gave '%s', not '%s'",
		      line.format, text.text, line.expected);
	}
}

TEST(a_value_that_is_missing_or_of_another_kind_is_marked)
{
	struct line line = { .record.count = LOG_FIRST_VALUE, .format = "%s %d %f %x %d %" };

	add(&line.record, LOG_INTEGER, 1);
	add(&line.record, LOG_UNREAD, 0);
	add(&line.record, LOG_INTEGER, 1);
	add(&line.record, LOG_INTEGER, 10);

	struct log_text text = format_line(&line);

	assert_string_equal(text.text, "<?%s> <?%d> <?%f> a <?%d> <?%>");
}

TEST(a_line_that_does_not_fit_is_marked)
{
	struct line line = { .record.count = LOG_FIRST_VALUE, .format = "%3000d%3000d" };

	add(&line.record, LOG_INTEGER, 1);
	add(&line.record, LOG_INTEGER, 2);

	struct log_text text = format_line(&line);

	assert_string_equal(text.text + LOG_TEXT_BYTES, LOG_MARK_CUT);
}

/* What NCCL 2.32.7 holds in ncclDebugLevelMask and ncclDebugMask for these settings. */
TEST(names_select_what_they_do_in_nccl)
{
	static const uint32_t masks[LOG_LEVELS] = {
		[LOG_VERSION] = 0x02, [LOG_WARN] = 0x06,  [LOG_ATTN] = 0x46,
		[LOG_INFO] = 0x4e,    [LOG_ABORT] = 0x5e, [LOG_TRACE] = 0x7e,
	};

	for (enum log_level level = LOG_VERSION; level < LOG_LEVELS; level++)
		assert_int_equal(log_levels_up_to(level), masks[level]);
	assert_int_equal(log_subsystems_named(LOG_OF_NCCL, "DIAG"), 0x40000);
	assert_int_equal(log_subsystems_named(LOG_OF_NCCL, "init,bootstrap,env"), 0x1081);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_equal_those_of_snprintf),
		cmocka_unit_test(a_value_that_is_missing_or_of_another_kind_is_marked),
		cmocka_unit_test(a_line_that_does_not_fit_is_marked),
		cmocka_unit_test(names_select_what_they_do_in_nccl),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
