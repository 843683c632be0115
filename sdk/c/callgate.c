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
        if (found.text) cg_panic("argument `%s` is given under more than one spelling", name);
        found = value;
    }
    return found;
}

const char *cg_string(cg_json json) {
    if (cg_json_kind(json) != CG_STRING) return NULL;
    char *text = cg_alloc(json.length);
    return cg_json_decode(json, text, json.length) ? text : NULL;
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

void *cg_alloc(size_t size) {
    /* Most calls fit here, and so never pay for growing the module's memory. */
    static max_align_t arena[32 * 1024 / sizeof(max_align_t)];
    static size_t used;
    size_t units = size / sizeof *arena + 1;
    if (units <= sizeof arena / sizeof *arena - used) {
        used += units;
        return &arena[used - units];
    }
    void *memory = malloc(size);
    if (!memory) fail("out of memory");
    return memory;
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

void cg_panic(const char *format, ...) {
    FORMAT_INTO(message);
    fail(message);
}
