/* Numbers the origins of a process's calls, which are their return addresses. */
#ifndef LIBS_ORIGINS_H
#define LIBS_ORIGINS_H

#include "util/table.h"
#include "util/vector.h"

enum { MOST_ORIGINS = 4096 };

struct origin {
	uint64_t address;
	int64_t id, time_ns; /* of its first call */
	uint32_t process;
};

struct origins {
	struct table by_address;
	int64_t count;
	bool overflowed;
	VECTOR(struct origin) unclaimed; /* the new ones, until the capture empties it */
};

struct origins origins_new(void);

/* Returns 0 if it has none. */
int64_t origins_find(const struct origins *origins, uint64_t address);

/* Returns the id that it is given, or 0 if there are too many. */
int64_t origins_add(struct origins *origins, struct origin origin);

/* Other code may come to lie there, whose calls must get new ids. */
void origins_forget(struct origins *origins, uint64_t start, uint64_t end);

void origins_free(struct origins *origins);

#endif
