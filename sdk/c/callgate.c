/* What a policy calls. It also builds natively, for tests. */
#include "callgate.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

static const char *format_list(const char *format, va_list values) {
    char first[256];
    va_list again;
    va_copy(again, values);
    int length = vsnprintf(first, sizeof first, format, values);
    CG_CHECK(length >= 0);
    size_t size = (size_t)length + 1;
    char *text = cg_alloc(size);
    if (size <= sizeof first) {
        memcpy(text, first, size);
    } else {
        vsnprintf(text, size, format, again);
    }
    va_end(again);
    return text;
}

/* Declares `text`, formatted from the calling function's own `format, ...`. */
#define FORMAT_INTO(text)                           \
    va_list values;                                 \
    va_start(values, format);                       \
    const char *text = format_list(format, values); \
    va_end(values)

static void log_line(cg_level level, const char *line) {
#ifdef __wasm__
    cg_host_log(level, line, strlen(line));
#else
    (void)level;
    fprintf(stderr, "%s\n", line);
#endif
}

/* A hook cannot return from here, so the message goes to the log before the trap. */
static _Noreturn void fail(const char *message) {
    log_line(CG_ERROR, message);
    abort();
}

cg_json cg_argument(const cg_call *call, const char *name) {
    cg_json found = {0};
    for (cg_json key, value = {0}; cg_json_next_member(call->arguments, &key, &value);) {
        if (!cg_json_resembles(key, name)) continue;
        if (found.text) cg_fail("argument `%s` is given under more than one spelling", name);
        found = value;
    }
    return found;
}

const char *cg_string(cg_json json) {
    if (cg_json_kind(json) != CG_STRING) return NULL;
    char *text = cg_alloc(json.length);
    return cg_json_decode(json, text, json.length) ? text : NULL;
}

/* Returns the answer to a request. A hook cannot wait, so if the answer is missing, the hook ends with the
 * request, and Callgate runs it again with the answer in its input. `body` is NULL unless it is a POST. */
static cg_json look_up(const cg_call *call, const char *name, const char *body, const char *request) {
    const char *key = body ? cg_format("%s %s", name, body) : name;
    cg_json answer = cg_json_get(call->found, key);
    if (answer.text) return answer;
#ifdef __wasm__
    const char *output = cg_format("{\"lookup\":{%s:%s}}", cg_quote(key), request);
    cg_host_write_output(output, strlen(output));
    __builtin_trap();
#else
    /* Only a test's answers match by name. Otherwise a POST could get the answer to a GET of the same path. */
    answer = cg_json_get(call->found, name);
    if (!answer.text) cg_fail("the test does not answer %s: add %s to its call's `found`", request, cg_quote(key));
    return answer;
#endif
}

static int int_member(cg_json object, const char *key) {
    int64_t value = 0;
    cg_json_int(cg_json_get(object, key), &value);
    return (int)value;
}

static cg_response ask_service(const cg_call *call, const char *service, const char *path, const char *body) {
    if (!service || !path) cg_fail("a lookup's service or path is NULL");
    const char *request = cg_format("{\"service\":%s,\"path\":%s%s%s}", cg_quote(service), cg_quote(path),
                                    body ? ",\"body\":" : "", body ? body : "");
    cg_json answer = look_up(call, cg_format("%s/%s", service, path), body, request);
    return (cg_response){int_member(answer, "status"), cg_json_get(answer, "body")};
}

/* For the requests that have one member, which is a string. */
static cg_json ask_host(const cg_call *call, const char *kind, const char *text) {
    if (!text) cg_fail("the argument of cg_%s is NULL", kind);
    return look_up(call, cg_format("%s:%s", kind, text), NULL, cg_format("{\"%s\":%s}", kind, cg_quote(text)));
}

cg_response cg_get(const cg_call *call, const char *service, const char *path) {
    return ask_service(call, service, path, NULL);
}

cg_response cg_post(const cg_call *call, const char *service, const char *path, const char *body) {
    if (!body) cg_fail("the body of cg_post is NULL");
    return ask_service(call, service, path, body);
}

const char *cg_path_segment(const char *text) {
    if (!text || !strcmp(text, "") || !strcmp(text, ".") || !strcmp(text, "..")) {
        cg_fail("%s cannot be a path segment", text ? cg_quote(text) : "NULL");
    }
    static const char unreserved[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
    char *encoded = cg_alloc(3 * strlen(text) + 1), *out = encoded;
    for (; *text; text++) {
        out += snprintf(out, sizeof "%00", strchr(unreserved, *text) ? "%c" : "%%%02X", (unsigned char)*text);
    }
    return encoded;
}

const char *cg_real_path(const cg_call *call, const char *path) {
    return cg_string(cg_json_get(ask_host(call, "real_path", path), "path"));
}

cg_time cg_local_time(const cg_call *call, const char *zone) {
    cg_json answer = ask_host(call, "local_time", zone);
    return (cg_time){
        .year = int_member(answer, "year"),
        .month = int_member(answer, "month"),
        .day = int_member(answer, "day"),
        .hour = int_member(answer, "hour"),
        .minute = int_member(answer, "minute"),
        .second = int_member(answer, "second"),
        .weekday = int_member(answer, "weekday"),
        .offset_seconds = int_member(answer, "offset_seconds"),
    };
}

struct cg_index_slot {
    const char *key;
    cg_json row;
};

/* The slot that holds the key, or else the free one where it belongs. The hash is FNV-1a. */
static struct cg_index_slot *find_slot(cg_index index, const char *key) {
    uint32_t hash = 2166136261u;
    for (const char *at = key; *at; at++) hash = (hash ^ (unsigned char)*at) * 16777619u;
    size_t slot = hash % index.size;
    while (index.slots[slot].key && strcmp(index.slots[slot].key, key)) slot = (slot + 1) % index.size;
    return &index.slots[slot];
}

cg_index cg_index_rows(cg_json rows, const char *column) {
    if (!cg_json_absent(rows) && cg_json_kind(rows) != CG_ARRAY) cg_fail("only a list can be indexed");
    /* More than half of the slots stay free, so a search is short and always ends. */
    cg_index index = {.size = 1};
    for (cg_json row = {0}; cg_json_next_element(rows, &row);) index.size += 2;
    index.slots = calloc(index.size, sizeof *index.slots);
    if (!index.slots) fail("out of memory");
    size_t number = 1;
    for (cg_json row = {0}; cg_json_next_element(rows, &row); number++) {
        const char *key = cg_string(column ? cg_json_get(row, column) : row);
        if (!key) cg_fail("row %zu has no string in `%s`", number, column ? column : "the list");
        *find_slot(index, key) = (struct cg_index_slot){key, row};
    }
    return index;
}

cg_json cg_index_get(cg_index index, const char *key) {
    return key && index.size ? find_slot(index, key)->row : (cg_json){0};
}

cg_verdict cg_allow(void) { return (cg_verdict){.decision = CG_ALLOW}; }

cg_verdict cg_deny(const char *format, ...) {
    FORMAT_INTO(reason);
    return (cg_verdict){.decision = CG_DENY, .reason = reason};
}

cg_verdict cg_require_approval(const char *format, ...) {
    FORMAT_INTO(reason);
    return (cg_verdict){.decision = CG_REQUIRE_APPROVAL, .reason = reason};
}

void cg_add_limit(cg_verdict *verdict, cg_limit limit) {
    static const char *const scopes[] = {"session", "caller", "global"};
    CG_CHECK(limit.key && isfinite(limit.max) && isfinite(limit.cost));
    CG_CHECK((unsigned)limit.per <= CG_PER_GLOBAL);
    const char *entry =
        cg_format("{\"key\":%s,\"max\":%.15g,\"window\":%lu,\"cost\":%.15g,\"per\":\"%s\"}", cg_quote(limit.key),
                  limit.max, (unsigned long)limit.window_s, limit.has_cost ? limit.cost : 1, scopes[limit.per]);
    const char *list = verdict->limits;
    verdict->limits = list ? cg_format("%.*s,%s]", (int)strlen(list) - 1, list, entry) : cg_format("[%s]", entry);
}

/* Small allocations are cut from blocks of this size. Most calls fit in one. */
enum { BLOCK_SIZE = 32 * 1024 };
static char *block;
static size_t block_left;

static void *allocate(size_t size) {
    void *memory = malloc(size);
    if (!memory) fail("out of memory");
    return memory;
}

void cg_start_block(void) {
    block = allocate(BLOCK_SIZE);
    block_left = BLOCK_SIZE;
}

void *cg_alloc(size_t size) {
    if (size > BLOCK_SIZE / 2) return allocate(size);
    size = (size / _Alignof(max_align_t) + 1) * _Alignof(max_align_t);
    if (size > block_left) cg_start_block();
    block_left -= size;
    return block + block_left;
}

const char *cg_format(const char *format, ...) {
    FORMAT_INTO(text);
    return text;
}

const char *cg_quote(const char *text) {
    size_t size = sizeof "\"\"";
    for (const char *at = text; *at; at++) size += (unsigned char)*at < ' ' ? 6 : 2;
    char *quoted = cg_alloc(size), *out = quoted;
    *out++ = '"';
    for (; *text; text++) {
        if ((unsigned char)*text < ' ') {
            out += snprintf(out, sizeof "\\u0000", "\\u%04x", (unsigned char)*text);
            continue;
        }
        if (*text == '"' || *text == '\\') *out++ = '\\';
        *out++ = *text;
    }
    strcpy(out, "\"");
    return quoted;
}

void cg_log(cg_level level, const char *format, ...) {
    FORMAT_INTO(line);
    log_line(level, line);
}

void cg_fail(const char *format, ...) {
    FORMAT_INTO(message);
    fail(message);
}
