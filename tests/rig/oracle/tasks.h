/* Reads the collectives and transfers of any interface version as those of v4. */
#ifndef ORACLE_TASKS_H
#define ORACLE_TASKS_H

#include "abi.h"

struct coll coll_of(const struct event *event, int version);
struct p2p p2p_of(const struct event *event, int version);

#endif
