/* Code that moves data between ranks without the libraries that commbpf traces. */
#ifndef CAPTURE_BYPASSES_H
#define CAPTURE_BYPASSES_H

struct bypass {
	const char *name;
	const char *traffic;  /* what it can carry; a mapped file does not show that it does */
	const char *remedy;   /* NULL if no setting gives that traffic to a traced library */
	const char *files[8]; /* shell patterns, for the last parts of a path */
};

/* By the path of a mapped file, as the kernel gives it. NULL if there is none. */
const struct bypass *bypass_in(const char *path);

#endif
