/* The short cuts that write and read a trace's lines, against the C library and yajl. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/json_events.h"
#include "formats/spool.h"
#include "formats/trace_writer.h"
#include "unit.h"

/* Of any length, and often beside a power of ten. */
static int64_t draw_number(void)
{
	int64_t power = 1;

	for (size_t zeros = random_below(19); zeros; zeros--)
		power *= 10;
	return one_in(2) ? power - (int64_t)random_below(2)
			 : (int64_t)(random_bits() >> (1 + random_below(63)));
}

static void check_integer(int64_t value)
{
	struct json_field field = { .type = JSON_NUMBER };
	char text[TRACE_NUMBER_BYTES];
	int64_t read;

	memset(field.text, '7', sizeof(field.text));
	snprintf(field.text, sizeof(field.text), "%" PRId64, value);
	*trace_put_integer(text, value) = '\0';
	assert_string_equal(text, field.text);
	assert_true(json_to_integer(&field, &read));
	assert_int_equal(read, value);
}

static void check_time(int64_t ns)
{
	struct json_field field = { .type = JSON_NUMBER };
	char text[TRACE_NUMBER_BYTES];
	int64_t read;

	memset(field.text, '7', sizeof(field.text));
	snprintf(field.text, sizeof(field.text), "%" PRId64 ".%03d", ns / 1000, (int)(ns % 1000));
	*trace_put_time(text, ns) = '\0';
	assert_string_equal(text, field.text);
	assert_true(json_to_ns(&field, &read));
	assert_int_equal(read, ns);
}

TEST(numbers_are_written_as_printf_does_and_read_back)
{
	for (int64_t i = 0; i < 20000; i++) {
		check_integer(i);
		check_integer(10001 * i);
		check_integer(draw_number());
		check_integer(-draw_number());
		check_time(draw_number() / 16);
	}
	check_integer(INT64_MAX);
	check_integer(-INT64_MAX);
}

TEST(ids_are_written_as_printf_does)
{
	for (int i = 0; i < 2000; i++) {
		struct span span = { .name = "a\"\\", .place.has_arrow = true };
		uint64_t id = draw_number(), comm = random_bits() >> random_below(64);
		char *text, expected[160];
		size_t size;
		struct trace_writer writer = trace_writer_new(must(open_memstream(&text, &size)));

		span_set(&span, SPAN_ID, id);
		span_set(&span, SPAN_COMM, comm);
		trace_writer_add(&writer, (struct event){ EVENT_SPAN, .span = &span });
		fclose(writer.out);
		snprintf(expected, sizeof(expected),
			 "\"bind_id\":\"0x%" PRIx64 "\",\"args\":{\"id\":%" PRIu64
			 ",\"comm\":\"0x%016" PRIx64 "\"}},\n",
			 id, id, comm);
		check(strstr(text, expected) && strstr(text, "\"name\":\"a\\\"\\\\\","),
		      "%s lacks %s", text, expected);
		trace_writer_free(&writer);
		free(text);
	}
}

/* Some are alike in their first 16 bytes, and `name` is both an event's and an argument. */
static struct json_field fields[] = {
	{ .key = "name" },
	{ .key = "ts" },
	{ "name", .place = JSON_IN_ARGS },
	{ "step", .place = JSON_IN_ARGS },
	{ "steps", .place = JSON_IN_ARGS },
	{ "wait_error_us", .place = JSON_IN_ARGS },
	{ "gpu_clock_error_us", .place = JSON_IN_ARGS },
	{ "gpu_clock_error_ms", .place = JSON_IN_ARGS },
};

static bool print_event(void *out, struct error *error __attribute__((unused)))
{
	for (const struct json_field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		fprintf(out, "%d %s,", field->type,
			field->type == JSON_NUMBER ? field->text : json_to_text(field));
	return true;
}

static bool print_end(void *out, bool whole, struct error *error __attribute__((unused)))
{
	return fprintf(out, "end %d", whole);
}

/* Returns all that the reader made of them, in new memory. */
static char *read_lines(char (*lines)[256], size_t count, const char *line_end)
{
	int fd = memfd_create("trace", 0);
	struct error error = { "" };
	char *account;
	size_t size;
	FILE *out = must(open_memstream(&account, &size));
	struct json_consumer consumer = { fields, ARRAY_SIZE(fields), out, print_event,
					  .on_trace_end = print_end };

	dprintf(fd, "[%s", line_end);
	for (size_t i = 0; i < count; i++)
		dprintf(fd, "%s,%s", lines[i], line_end);
	lseek(fd, 0, SEEK_SET);
	json_read_events(fd, &consumer, &error);
	fputs(error.text, out);
	fclose(out);
	return account;
}

static char *put_members(char *at)
{
	static const char *const values[] = { "0", "7", "12345678.901", "\"\"", "\"a b\"", "true" };

	for (size_t left = 1 + random_below(3); left; left--)
		at += sprintf(at, "\"%s\":%s,", fields[random_below(ARRAY_SIZE(fields))].key,
			      values[random_below(ARRAY_SIZE(values))]);
	return at;
}

/* A line that ends in CRLF takes no short cut. */
TEST(a_line_is_read_as_yajl_reads_it)
{
	static const char damage[] = "\"\\{}[]:,.-e0 a\x7f\xc3";

	for (int round = 0; round < 1000; round++) {
		char lines[20][256];

		for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
			char *at = put_members(stpcpy(lines[i], "{"));

			at = stpcpy(put_members(stpcpy(at, "\"args\":{")) - 1, "}}");
			if (one_in(ARRAY_SIZE(lines)))
				lines[i][random_below(at - lines[i])] =
					damage[random_below(sizeof(damage) - 1)];
		}

		char *quick = read_lines(lines, ARRAY_SIZE(lines), "\n");
		char *plain = read_lines(lines, ARRAY_SIZE(lines), "\r\n");

		assert_string_equal(quick, plain);
		free(quick);
		free(plain);
	}
}

TEST(a_spool_passes_on_every_byte_in_order)
{
	static char given[6 << 20], written[sizeof(given)];
	int fd = memfd_create("trace", 0);
	struct spool *spool = spool_new(fd);

	for (size_t i = 0; i < sizeof(given); i += 61)
		given[i] = random_bits();
	for (size_t done = 0, part; done < sizeof(given); done += part) {
		part = random_below(one_in(100) ? 1 << 20 : 1 << 12);
		part = fwrite(given + done, 1, MIN(part, sizeof(given) - done),
			      spool_stream(spool));
		assert_int_equal(spool_position(spool), done + part);
		if (one_in(50))
			spool_flush(spool, 0);
	}
	assert_int_equal(spool_flush(spool, 60000).written, sizeof(given));
	spool_free(spool);
	assert_int_equal(pread(fd, written, sizeof(written), 0), sizeof(given));
	assert_true(memcmp(written, given, sizeof(given)) == 0);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_written_as_printf_does_and_read_back),
		cmocka_unit_test(ids_are_written_as_printf_does),
		cmocka_unit_test(a_line_is_read_as_yajl_reads_it),
		cmocka_unit_test(a_spool_passes_on_every_byte_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
