/* Serves the latest page of metrics from a thread of its own, so that no client delays the rest. */
#ifndef LIVE_HTTP_H
#define LIVE_HTTP_H

#include <netinet/in.h>

#include "util/base.h"

union http_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Reads "127.0.0.1:9465" or "[::1]:9465". It looks up no name. */
bool http_parse_address(const char *text, union http_address *address);

struct http;

/* `text` is the address as the user gave it. Until the first page, every answer is 503. */
struct http *http_start(const union http_address *address, const char *text, struct error *error);

unsigned http_port(const struct http *http);

/* Takes over `page`, which is from malloc(). */
void http_publish(struct http *http, char *page, size_t bytes);

void http_stop(struct http *http);

#endif
