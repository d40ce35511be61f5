/* Eight bytes of text as one number, with the first in its lowest bits, to work on all at once. */
#ifndef UTIL_OCTETS_H
#define UTIL_OCTETS_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static inline uint64_t octet_at(const char *at)
{
	uint64_t octet;

	memcpy(&octet, at, sizeof(octet));
	return le64toh(octet);
}

/* Writes all eight, and returns the end of the first `bytes`. */
static inline char *octet_put(char *at, uint64_t octet, size_t bytes)
{
	octet = htole64(octet);
	memcpy(at, &octet, sizeof(octet));
	return at + bytes;
}

/* The top bit of the first byte that is not a decimal digit, and perhaps of later ones; or 0. */
static inline uint64_t octet_mark_non_digits(uint64_t octet)
{
	octet ^= EACH_BYTE('0');
	return (octet | (octet + EACH_BYTE(0x80 - 10))) & EACH_BYTE(0x80);
}

#endif
