/* Reads JSON in place, without allocation or recursion. It expects valid JSON, as Callgate sends. */
#ifndef CALLGATE_JSON_H
#define CALLGATE_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One value's text, with no space around it and no NUL after it. All zeros is a missing value. */
typedef struct {
    const char *text;
    size_t length;
} cg_json;

typedef enum { CG_MISSING, CG_NULL, CG_BOOL, CG_NUMBER, CG_STRING, CG_ARRAY, CG_OBJECT } cg_kind;

/* Views a C string as JSON. */
cg_json cg_json_of(const char *text);

cg_kind cg_json_kind(cg_json json);

/* Whether the value is missing or null. */
bool cg_json_absent(cg_json json);

/* The member with exactly this key. Missing if there is none, or if `object` is not an object. */
cg_json cg_json_get(cg_json object, const char *key);

/* Each steps `value`, which must start as {0}, to the next one, and is false at the end. */
bool cg_json_next_element(cg_json array, cg_json *value);
bool cg_json_next_member(cg_json object, cg_json *key, cg_json *value);

/* Each is false, and leaves `out` alone, for a value of another type.
 * An integer must fit, and have no fraction or exponent. */
bool cg_json_int(cg_json json, int64_t *out);
bool cg_json_double(cg_json json, double *out);
bool cg_json_bool(cg_json json, bool *out);

/* Decodes a string into `out`, which needs `json.length` bytes. False for another type, and for a
 * string that holds a NUL, which would hide the rest from C's string functions. */
bool cg_json_decode(cg_json json, char *out, size_t size);

/* Whether a lenient server could read this key as `name`: ASCII case aside, with U+017F for `s` or
 * U+212A for `k`, and with anything after a NUL ignored. */
bool cg_json_resembles(cg_json key, const char *name);

/* Searches the value's JSON text, escapes and keys included. */
bool cg_json_contains(cg_json json, const char *needle);

#endif
