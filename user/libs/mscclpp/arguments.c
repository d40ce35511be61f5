#include "libs/mscclpp/arguments.h"

#include <ctype.h>

#include "util/base.h"

struct dtype {
	const char *name;
	unsigned bytes;
};

/* By the numbers of nccl.h. */
static const struct dtype shim_dtypes[] = {
	{ "int8", 1 },	  { "uint8", 1 },    { "int32", 4 },	  { "uint32", 4 },
	{ "int64", 8 },	  { "uint64", 8 },   { "float16", 2 },	  { "float32", 4 },
	{ "float64", 8 }, { "bfloat16", 2 }, { "float8e4m3", 1 }, { "float8e5m2", 1 },
};

/* By mscclpp::DataType, whose later numbers differ from one release to the next. */
static const struct dtype own_dtypes[] = {
	{ "int32", 4 }, { "uint32", 4 }, { "float16", 2 }, { "float32", 4 }, { "bfloat16", 2 },
};

static const char *const ops[] = {
	"allreduce", "allgather", "reducescatter", "broadcast", "reduce", "alltoall",
};

static uint64_t argument(const struct mscclpp_entry *entry, unsigned number)
{
	return entry->arguments[number - 1];
}

static void take_int(const struct mscclpp_entry *entry, unsigned number, struct span *span,
		     enum span_number key)
{
	if (number)
		span_set(span, key, (int32_t)argument(entry, number));
}

static struct dtype dtype_of(const struct dtype *dtypes, size_t count, uint32_t number)
{
	return number < count ? dtypes[number] : (struct dtype){ NULL, 0 };
}

static void describe_shim_call(const struct mscclpp_function *function,
			       const struct mscclpp_entry *entry, struct span *span)
{
	struct dtype dtype =
		dtype_of(shim_dtypes, ARRAY_SIZE(shim_dtypes), argument(entry, function->dtype));
	int64_t bytes;

	span->words[SPAN_DTYPE] = dtype.name;
	if (!function->size)
		return;
	span_set(span, SPAN_COUNT, argument(entry, function->size));
	if (dtype.name &&
	    !__builtin_mul_overflow(argument(entry, function->size), dtype.bytes, &bytes))
		span_set(span, SPAN_BYTES, bytes);
}

static const char *op_named(const char *collective)
{
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		if (strncmp(collective, ops[i], MSCCLPP_NAME_BYTES) == 0)
			return ops[i];
	return NULL;
}

static const char *past(const char *name, const char *word)
{
	size_t length = strlen(word);

	return strncmp(name, word, length) == 0 && name[length] == '_' ? name + length + 1 : name;
}

/* Words are short, and "default_allreduce_" begins most names. */
static void shorten(const struct mscclpp_entry *entry, const char *op, char algo[WORD_BYTES])
{
	char whole[MSCCLPP_NAME_BYTES] = "";

	memcpy(whole, entry->name, sizeof(whole) - 1);

	const char *name = past(past(whole, "default"), op);
	size_t length = strnlen(name, WORD_BYTES - 1);

	for (size_t i = 0; i < length; i++)
		algo[i] = isascii(name[i]) && isalnum(name[i]) ? name[i] : '_';
	algo[length] = '\0';
}

/* As in NCCL's calls, `bytes` is one rank's share. */
static void describe_execution(const struct mscclpp_function *function,
			       const struct mscclpp_entry *entry, struct span *span,
			       char algo[WORD_BYTES])
{
	struct dtype dtype =
		dtype_of(own_dtypes, ARRAY_SIZE(own_dtypes), argument(entry, function->dtype));
	const char *op = op_named(entry->collective);

	span->words[SPAN_DTYPE] = dtype.name;
	/* Finding a known collective beside the name is also what shows that it is the name. */
	if (!op)
		return;
	span->words[SPAN_OP] = op;
	shorten(entry, op, algo);

	uint64_t bytes =
		argument(entry, function->size + span_says(span, SPAN_OP, "reducescatter"));

	/* In place, a caller can give an all-gather's or a reduce-scatter's whole buffer twice. */
	if ((span_says(span, SPAN_OP, "allgather") || span_says(span, SPAN_OP, "reducescatter")) &&
	    span_get(span, SPAN_NRANKS) != 1 &&
	    argument(entry, function->size) == argument(entry, function->size + 1))
		return;
	if (span_says(span, SPAN_OP, "alltoall")) {
		if (!span_has(span, SPAN_NRANKS))
			return;
		bytes /= span->numbers[SPAN_NRANKS];
	}
	span_set(span, SPAN_BYTES, bytes);
	if (dtype.name && bytes % dtype.bytes == 0)
		span_set(span, SPAN_COUNT, bytes / dtype.bytes);
}

void mscclpp_describe(const struct mscclpp_function *function, const struct mscclpp_entry *entry,
		      struct span *span, char algo[WORD_BYTES])
{
	*algo = '\0';
	span->words[SPAN_OP] = function->op;
	take_int(entry, function->root, span, SPAN_ROOT);
	take_int(entry, function->peer, span, SPAN_PEER);
	take_int(entry, function->tag, span, SPAN_TAG);
	if (!span_has(span, SPAN_RANK))
		take_int(entry, function->rank, span, SPAN_RANK);
	switch (function->signature.form) {
	case MSCCLPP_SHIM:
		describe_shim_call(function, entry, span);
		break;
	case MSCCLPP_BOOTSTRAP:
		take_int(entry, function->size, span, SPAN_BYTES);
		span->at_most = span_says(span, SPAN_OP, "recv");
		break;
	default:
		describe_execution(function, entry, span, algo);
	}
}
