/* The user who ran sudo. Without sudo, these do nothing. */
#ifndef UTIL_CALLER_H
#define UTIL_CALLER_H

#include <stdbool.h>

/* NULL without sudo. */
const char *caller_name(void);

/* Takes the caller's user and groups, or exits: going on as root is not safe. These keep errno. */
void caller_become(void);
void caller_return(void);

/* For a process that will run a command. It also gets the caller's HOME, USER and LOGNAME. */
bool caller_become_for_good(void);

#endif
