/* Callgate's imports, and what the SDK's files share. Not for direct use. */
#ifndef CALLGATE_HOST_H
#define CALLGATE_HOST_H

#include <stddef.h>

#ifdef __wasm__
#define CG_IMPORT(name) __attribute__((import_module("callgate_v1"), import_name(name)))
#define CG_EXPORT(name) __attribute__((export_name(name)))
#else
#define CG_IMPORT(name)
#define CG_EXPORT(name)
#endif

CG_IMPORT("read_input") void cg_host_read_input(char *buffer);
CG_IMPORT("write_output") void cg_host_write_output(const char *text, size_t length);
CG_IMPORT("log") void cg_host_log(int level, const char *text, size_t length);

/* Gives cg_alloc a whole new block of memory. */
void cg_start_block(void);

#endif
