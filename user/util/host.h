/* The name of the node that commbpf runs on. */
#ifndef UTIL_HOST_H
#define UTIL_HOST_H

struct host_name {
	char text[256];
};

/* It is fit to show. */
struct host_name host_name(void);

#endif
