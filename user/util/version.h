#ifndef UTIL_VERSION_H
#define UTIL_VERSION_H

#define COMMBPF_VERSION "0.1.0"

#endif
