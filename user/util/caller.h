/* The user who ran sudo. Without sudo, these do nothing. Both leave errno as it was. */
#ifndef UTIL_CALLER_H
#define UTIL_CALLER_H

/* Takes the caller's user and groups, or exits: going on as root is not safe. */
void caller_become(void);
void caller_return(void);

#endif
