#include "function.h"

#include "layout.h"
#include "symbols.h"
#include "util.h"

enum { SUM = 0, FLOAT32 = 7 };

static const uint8_t type_bytes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1 };

/*
 * From 2.19 a function's row in a table says what it does. After row 0 (send/recv), rows
 * are ordered by collective, reduction, type, algorithm and protocol. The length of
 * the table tells its shapes apart.
 */
static const struct table_shape {
	size_t rows;
	unsigned types, algorithms[COLLECTIVES];
} shapes[] = {
	{ 1361, 10, { 2, 1, 0, 6, 1, 2 } }, /* 2.19 */
	{ 1514, 10, { 3, 1, 0, 6, 1, 3 } }, /* 2.20 to 2.22 */
	{ 1667, 10, { 4, 1, 0, 6, 1, 4 } }, /* 2.23 */
	{ 1997, 12, { 4, 1, 0, 6, 1, 4 } }, /* 2.24 to 2.28 */
	{ 2000, 12, { 4, 1, 1, 6, 1, 4 } }, /* 2.29 to 2.32 */
}, *shape;

static const int *row_ids;

void function_init(void)
{
	const struct symbol *table = symbols_find("ncclDevFuncRowToId");
	size_t rows = table ? table->size / sizeof(*row_ids) : 0;

	if (nccl_version / 100 == 218)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		if (shapes[i].rows == rows)
			shape = &shapes[i];
	if (!shape || !table)
		die("NCCL %d has a device function table of unknown shape (%zu rows)", nccl_version,
		    rows);
	row_ids = table->address;
}

static _Noreturn void refuse(int id)
{
	die("device function %d is neither a ring nor a tree collective", id);
}

static struct function describe_row(int id)
{
	enum { REDUCTIONS = 5 };
	size_t row = 0;

	while (row + 1 < shape->rows && row_ids[row + 1] != id)
		row++;
	for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
		bool reduces = collective >= ALL_REDUCE;
		size_t per_type = shape->algorithms[collective] * PROTOCOLS;
		size_t rows = reduces ? REDUCTIONS * shape->types * per_type : per_type;

		if (row >= rows) {
			row -= rows;
			continue;
		}
		/* All-reduce lists tree then ring; the others list ring first. */
		size_t algorithm = row % per_type / PROTOCOLS, typed_op = row / per_type;
		if (algorithm > (collective == ALL_REDUCE) || collective == ALL_GATHER_V)
			break;
		return (struct function){
			.collective = collective,
			.protocol = row % PROTOCOLS,
			.element_bytes = reduces ? type_bytes[typed_op % shape->types] : 1,
			.tree = collective == ALL_REDUCE && algorithm == 0,
			.float_sum = typed_op == SUM * shape->types + FLOAT32,
		};
	}
	refuse(id);
}

/* 2.18 numbers every combination, after send/recv and a lone rank's reduction of each type. */
static struct function describe_combination(int id)
{
	enum { REDUCTIONS = 6, TYPES = 10, ALGORITHMS = 6, TREE = 0, RING = 1 };
	static const enum collective order[] = { BROADCAST, REDUCE, ALL_GATHER, REDUCE_SCATTER,
						 ALL_REDUCE };
	size_t number = id - 1 - TYPES;
	size_t algorithm = number / PROTOCOLS % ALGORITHMS;
	size_t typed_op = number / PROTOCOLS / ALGORITHMS % (REDUCTIONS * TYPES);
	size_t collective = number / PROTOCOLS / ALGORITHMS / (REDUCTIONS * TYPES);

	if (collective >= ARRAY_SIZE(order) || algorithm > RING)
		refuse(id);
	return (struct function){
		.collective = order[collective],
		.protocol = number % PROTOCOLS,
		.element_bytes = type_bytes[typed_op % TYPES],
		.tree = algorithm == TREE,
		.float_sum = typed_op == SUM * TYPES + FLOAT32,
	};
}

struct function function_describe(int id)
{
	return shape ? describe_row(id) : describe_combination(id);
}
