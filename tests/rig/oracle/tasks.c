#include "tasks.h"

/* v1 passes numbers. These are the names that later versions pass instead. */
static const char *const funcs[] = {
	"Broadcast", "Reduce",	 "AllGather", "ReduceScatter",
	"AllReduce", "SendRecv", "Send",      "Recv",
};
static const char *const datatypes[] = {
	"ncclInt8",   "ncclUint8",   "ncclInt32",   "ncclUint32",  "ncclInt64",
	"ncclUint64", "ncclFloat16", "ncclFloat32", "ncclFloat64", "ncclBfloat16",
};
static const char *const algorithms[] = { "TREE", "RING" };
static const char *const protocols[] = { "LL", "LL128", "SIMPLE" };

#define NAME(names, number) \
	((number) < sizeof(names) / sizeof(*(names)) ? (names)[number] : "Unknown")

struct coll coll_of(const struct event *event, int version)
{
	const struct coll_v1 *v1 = &event->old.coll_v1;
	const struct coll_v2 *v2 = &event->old.coll_v2;

	switch (version) {
	case 1:
		return (struct coll){
			.sequence = v1->sequence,
			.func = NAME(funcs, v1->func),
			.count = v1->count,
			.root = v1->root,
			.datatype = NAME(datatypes, v1->datatype),
			.channels = v1->channels,
			.algorithm = NAME(algorithms, v1->algorithm),
			.protocol = NAME(protocols, v1->protocol),
		};
	case 2:
		return (struct coll){
			.sequence = v2->sequence,
			.func = v2->func,
			.count = v2->count,
			.root = v2->root,
			.datatype = v2->datatype,
			.channels = v2->channels,
			.algorithm = v2->algorithm,
			.protocol = v2->protocol,
		};
	case 3:
		return event->old.coll;
	default:
		return event->coll;
	}
}

struct p2p p2p_of(const struct event *event, int version)
{
	const struct p2p_v1 *v1 = &event->old.p2p_v1;

	if (version > 1)
		return version < 4 ? event->old.p2p : event->p2p;
	return (struct p2p){
		.func = NAME(funcs, v1->func),
		.datatype = NAME(datatypes, v1->datatype),
		.count = v1->count,
		.peer = v1->peer,
	};
}
