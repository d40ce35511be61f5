#include "live/http.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <pthread.h>
#include <string.h>

#include "live/metrics.h"

/* An older page would pass off the past as the present. */
#define STALE_AFTER_NS (30 * NS_PER_S)

enum { MOST_CONNECTIONS = 512, MOST_IDLE_S = 10, CONNECTION_BYTES = 16 << 10 };

struct http {
	struct MHD_Daemon *daemon;
	pthread_mutex_t lock;
	struct MHD_Response *page; /* each client that is being sent it holds a reference */
	int64_t published_ns;
};

bool http_parse_address(const char *text, union http_address *address)
{
	char host[INET6_ADDRSTRLEN], digits[6], extra;
	bool is_v6 = *text == '[';
	int parts = is_v6 ? sscanf(text, "[%45[^]]]:%5[0-9]%c", host, digits, &extra)
			  : sscanf(text, "%45[^:]:%5[0-9]%c", host, digits, &extra);

	if (parts != 2 || atoi(digits) > UINT16_MAX)
		return false;
	if (is_v6) {
		address->v6 = (struct sockaddr_in6){ AF_INET6, .sin6_port = htons(atoi(digits)) };
		return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
	}
	address->v4 = (struct sockaddr_in){ AF_INET, .sin_port = htons(atoi(digits)) };
	return inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *text)
{
	struct MHD_Response *response = must(MHD_create_response_from_buffer(
		strlen(text), (char *)text, MHD_RESPMEM_PERSISTENT));

	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_bytes, void **request)
{
	struct http *http = context;
	bool wants_metrics = strcmp(path, "/metrics") == 0;
	enum MHD_Result result;

	(void)version, (void)upload, (void)upload_bytes, (void)request;
	if (!wants_metrics && strcmp(path, "/health") != 0)
		return reply(connection, MHD_HTTP_NOT_FOUND, "try /metrics or /health\n");
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
	pthread_mutex_lock(&http->lock);
	if (!http->page || clock_ns(CLOCK_MONOTONIC) - http->published_ns > STALE_AFTER_NS)
		result = reply(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "no recent metrics\n");
	else if (wants_metrics)
		result = MHD_queue_response(connection, MHD_HTTP_OK, http->page);
	else
		result = reply(connection, MHD_HTTP_OK, "ok\n");
	pthread_mutex_unlock(&http->lock);
	return result;
}

struct http *http_start(const union http_address *address, const char *text, struct error *error)
{
	struct http *http = NEW(struct http);
	unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD |
			 (address->any.sa_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0);

	pthread_mutex_init(&http->lock, NULL);
	http->daemon = MHD_start_daemon(flags, 0, NULL, NULL, answer, http, MHD_OPTION_SOCK_ADDR,
					&address->any, MHD_OPTION_CONNECTION_LIMIT,
					(unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
					(unsigned)MOST_IDLE_S, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
					(size_t)CONNECTION_BYTES, MHD_OPTION_END);
	if (http->daemon)
		return http;
	fail(error, "cannot listen on %s: %s; choose another address with --listen", text,
	     strerror(errno));
	free(http);
	return NULL;
}

unsigned http_port(const struct http *http)
{
	return MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
}

void http_publish(struct http *http, char *page, size_t bytes)
{
	struct MHD_Response *response =
		must(MHD_create_response_from_buffer(bytes, page, MHD_RESPMEM_MUST_FREE));

	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, METRICS_MEDIA_TYPE);
	pthread_mutex_lock(&http->lock);
	if (http->page)
		MHD_destroy_response(http->page);
	http->page = response;
	http->published_ns = clock_ns(CLOCK_MONOTONIC);
	pthread_mutex_unlock(&http->lock);
}

void http_stop(struct http *http)
{
	MHD_stop_daemon(http->daemon);
	if (http->page)
		MHD_destroy_response(http->page);
	free(http);
}
