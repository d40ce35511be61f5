#include "libs/mpi/abi.h"

#include <string.h>

#include "util/base.h"

/* clang-format off */
static const struct flavor {
	uint32_t handle_bytes, status_bytes;
	uint64_t in_place, no_status;
	int32_t nobody;
} flavors[] = {
	[MPI_OPEN_MPI]  = { 8, 24, 1,          0, -2 },
	[MPI_MPICH]     = { 4, 20, UINT64_MAX, 1, -1 },
	[MPI_MPICH_ABI] = { 8, 32, 1,          0, -3 },
};

/* By flavor: Open MPI's Fortran handle, MPICH's and the standard's. Sizes are x86-64 Linux's. */
static const struct type {
	uint32_t handles[3];
	uint8_t bytes;
	const char *word;
} types[] = {
	{ { 46, 0x4c00080b, 0x214 }, 8,  "float64" },    /* DOUBLE */
	{ { 39, 0x4c000405, 0x209 }, 4,  "int32" },      /* INT */
	{ { 1,  0x4c00010d, 0x247 }, 1,  "byte" },       /* BYTE */
	{ { 45, 0x4c00040a, 0x210 }, 4,  "float32" },    /* FLOAT */
	{ { 17, 0x4c00081f, 0x21c }, 8,  "float64" },    /* DOUBLE_PRECISION */
	{ { 7,  0x4c00041b, 0x219 }, 4,  "int32" },      /* INTEGER */
	{ { 13, 0x4c00041c, 0x21a }, 4,  "float32" },    /* REAL */
	{ { 34, 0x4c000101, 0x243 }, 1,  "char" },       /* CHAR */
	{ { 41, 0x4c000807, 0x20a }, 8,  "int64" },      /* LONG */
	{ { 43, 0x4c000809, 0x20b }, 8,  "int64" },      /* LONG_LONG */
	{ { 2,  0x4c00010f, 0x207 }, 1,  "byte" },       /* PACKED */
	{ { 5,  0x4c00011a, 0x21e }, 1,  "char" },       /* CHARACTER */
	{ { 33, 0x4c00040e, 0x23c }, 4,  "char" },       /* WCHAR */
	{ { 36, 0x4c000118, 0x244 }, 1,  "int8" },       /* SIGNED_CHAR */
	{ { 37, 0x4c000203, 0x208 }, 2,  "int16" },      /* SHORT */
	{ { 35, 0x4c000102, 0x245 }, 1,  "uint8" },      /* UNSIGNED_CHAR */
	{ { 38, 0x4c000204, 0x20c }, 2,  "uint16" },     /* UNSIGNED_SHORT */
	{ { 40, 0x4c000406, 0x20d }, 4,  "uint32" },     /* UNSIGNED */
	{ { 42, 0x4c000808, 0x20e }, 8,  "uint64" },     /* UNSIGNED_LONG */
	{ { 44, 0x4c000819, 0x20f }, 8,  "uint64" },     /* UNSIGNED_LONG_LONG */
	{ { 58, 0x4c000137, 0x240 }, 1,  "int8" },       /* INT8_T */
	{ { 60, 0x4c000238, 0x248 }, 2,  "int16" },      /* INT16_T */
	{ { 62, 0x4c000439, 0x250 }, 4,  "int32" },      /* INT32_T */
	{ { 64, 0x4c00083a, 0x258 }, 8,  "int64" },      /* INT64_T */
	{ { 59, 0x4c00013b, 0x241 }, 1,  "uint8" },      /* UINT8_T */
	{ { 61, 0x4c00023c, 0x249 }, 2,  "uint16" },     /* UINT16_T */
	{ { 63, 0x4c00043d, 0x251 }, 4,  "uint32" },     /* UINT32_T */
	{ { 65, 0x4c00083e, 0x259 }, 8,  "uint64" },     /* UINT64_T */
	{ { 66, 0x4c000843, 0x201 }, 8,  "int64" },      /* AINT */
	{ { 67, 0x4c000844, 0x203 }, 8,  "int64" },      /* OFFSET */
	{ { 72, 0x4c000845, 0x202 }, 8,  "int64" },      /* COUNT */
	{ { 8,  0x4c00012d, 0x2c1 }, 1,  "int8" },       /* INTEGER1 */
	{ { 9,  0x4c00022f, 0x2c9 }, 2,  "int16" },      /* INTEGER2 */
	{ { 10, 0x4c000430, 0x2d1 }, 4,  "int32" },      /* INTEGER4 */
	{ { 11, 0x4c000831, 0x2d9 }, 8,  "int64" },      /* INTEGER8 */
	{ { 14, 0x4c000427, 0x2d2 }, 4,  "float32" },    /* REAL4 */
	{ { 15, 0x4c000829, 0x2da }, 8,  "float64" },    /* REAL8 */
	{ { 47, 0x4c00100c, 0x220 }, 16, "longdouble" }, /* LONG_DOUBLE */
	{ { 6,  0x4c00041d, 0x218 }, 4,  "bool" },       /* LOGICAL */
	{ { 68, 0x4c00013f, 0x238 }, 1,  "bool" },       /* C_BOOL */
	{ { 54, 0x4c000133, 0x239 }, 1,  "bool" },       /* CXX_BOOL */
	{ { 18, 0x4c00081e, 0x21b }, 8,  "complex64" },  /* COMPLEX */
	{ { 19, 0x4c000828, 0x2db }, 8,  "complex64" },  /* COMPLEX8 */
	{ { 69, 0x4c000840, 0x212 }, 8,  "complex64" },  /* C_FLOAT_COMPLEX */
	{ { 55, 0x4c000834, 0x213 }, 8,  "complex64" },  /* CXX_FLOAT_COMPLEX */
	{ { 22, 0x4c001022, 0x21d }, 16, "complex128" }, /* DOUBLE_COMPLEX */
	{ { 20, 0x4c00102a, 0x2e3 }, 16, "complex128" }, /* COMPLEX16 */
	{ { 70, 0x4c001041, 0x216 }, 16, "complex128" }, /* C_DOUBLE_COMPLEX */
	{ { 56, 0x4c001035, 0x217 }, 16, "complex128" }, /* CXX_DOUBLE_COMPLEX */
	{ { 71, 0x4c002042, 0x224 }, 32, NULL },         /* C_LONG_DOUBLE_COMPLEX */
	{ { 57, 0x4c002036, 0x225 }, 32, NULL },         /* CXX_LONG_DOUBLE_COMPLEX */
	{ { 48, 0x8c000000, 0x228 }, 8,  "pair" },       /* FLOAT_INT */
	{ { 49, 0x8c000001, 0x229 }, 12, "pair" },       /* DOUBLE_INT */
	{ { 51, 0x8c000002, 0x22a }, 12, "pair" },       /* LONG_INT */
	{ { 53, 0x8c000003, 0x22c }, 6,  "pair" },       /* SHORT_INT */
	{ { 50, 0x8c000004, 0x22d }, 20, "pair" },       /* LONG_DOUBLE_INT */
	{ { 52, 0x4c000816, 0x22b }, 8,  "pair" },       /* 2INT */
	{ { 25, 0x4c000820, 0x232 }, 8,  "pair" },       /* 2INTEGER */
	{ { 23, 0x4c000821, 0x230 }, 8,  "pair" },       /* 2REAL */
	{ { 24, 0x4c001023, 0x231 }, 16, "pair" },       /* 2DOUBLE_PRECISION */
};
/* clang-format on */

static uint32_t handle_in(enum mpi_flavor flavor, const struct type *type)
{
	return type->handles[flavor - MPI_OPEN_MPI];
}

void mpi_add_constants(struct mpi_layout *layout)
{
	const struct flavor *flavor = &flavors[layout->flavor];
	uint8_t *sizes = layout->predefined_sizes;

	layout->handle_bytes = flavor->handle_bytes;
	layout->status_bytes = flavor->status_bytes;
	layout->in_place = flavor->in_place;
	layout->no_status = flavor->no_status;
	if (layout->flavor < MPI_MPICH)
		return;
	/* In the standard's types of a fixed size, three bits give that size. */
	for (unsigned low = 0; layout->flavor == MPI_MPICH_ABI && low <= UINT8_MAX; low++)
		if (low & 0x40)
			sizes[low] = 1 << (low >> 3 & 7);
	/* MPICH's other handles hold their own size. */
	for (const struct type *type = types; type < types + ARRAY_SIZE(types); type++)
		if (handle_in(layout->flavor, type) >> 30 != 1)
			sizes[(uint8_t)handle_in(layout->flavor, type)] = type->bytes;
}

bool mpi_is_nobody(enum mpi_flavor flavor, int32_t peer)
{
	return flavor != MPI_UNFAMILIAR && peer == flavors[flavor].nobody;
}

const char *mpi_dtype(enum mpi_flavor flavor, uint32_t handle)
{
	for (size_t i = 0; flavor != MPI_UNFAMILIAR && i < ARRAY_SIZE(types); i++)
		if (handle_in(flavor, &types[i]) == handle)
			return types[i].word;
	return NULL;
}

struct mpi_status mpi_parse_status(enum mpi_flavor flavor, const uint8_t *data)
{
	uint32_t words[8] = { 0 };

	memcpy(words, data, flavors[flavor].status_bytes);
	if (flavor == MPI_OPEN_MPI)
		return (struct mpi_status){ words[0], words[1], (uint64_t)words[5] << 32 | words[4],
					    words[3] };

	/* MPICH keeps the flag in the lowest bit of the count's upper half. */
	const uint32_t *count = flavor == MPI_MPICH ? words : words + 3;
	const uint32_t *envelope = flavor == MPI_MPICH ? words + 2 : words;

	return (struct mpi_status){ envelope[0], envelope[1],
				    (uint64_t)(count[1] >> 1) << 32 | count[0], count[1] & 1 };
}
