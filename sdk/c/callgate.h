/* Callgate's C SDK. A plugin defines `callgate_plugin`.
 * What the SDK allocates is never freed: each call's memory ends with the call. */
#ifndef CALLGATE_H
#define CALLGATE_H

#include "json.h"

#define CG_PRINTF(position) __attribute__((format(printf, position, position + 1)))

/* What a call is about. Only `inspect` receives notifications. */
typedef enum { CG_CALL_TOOL, CG_CALL_RESOURCE, CG_CALL_PROMPT, CG_CALL_NOTIFICATION } cg_call_kind;

/* One request to judge, and who made it. */
typedef struct {
    const char *call_id;
    const char *tool;        /* The policy's name for the tool. It is "" for any other kind. */
    const char *server_tool; /* The server's own name for the tool, or "". */
    const char *server;      /* The server's alias, or NULL. */
    const char *category;    /* NULL when unknown. */
    const char *session;     /* A label, never the session id itself. */
    struct {
        const char *id;
        cg_json groups, claims;
    } caller;
    int64_t time_ms;
    cg_json arguments;     /* Best read with cg_argument. */
    cg_json state;         /* What this plugin last stored, or null. */
    cg_json result, error; /* In `inspect`, one of them holds the server's answer. */
    cg_call_kind kind;
    const char *name;   /* The tool's or prompt's name, the resource's URI, or the notification's method. */
    cg_json definition; /* The tool as its server lists it. It is absent if that is not known. */
    /* The answers to lookups. A test sets them by name: `SERVICE/PATH`, `real_path:PATH` or `local_time:ZONE`.
     * To tell POST requests apart, it adds a space and the body. */
    cg_json found;
} cg_call;

/* Admits at most `max` in any span of `window_s` seconds. */
typedef struct {
    const char *key;
    double max;
    uint32_t window_s;
    bool has_cost; /* Without it, the call costs 1. */
    double cost;
    enum { CG_PER_SESSION, CG_PER_CALLER, CG_PER_GLOBAL } per;
} cg_limit;

/* Zero denies, so a verdict that was never filled in fails closed. */
typedef enum { CG_DENY, CG_ALLOW, CG_REQUIRE_APPROVAL } cg_decision;

/* A plugin's answer. NULL leaves a key out. Its strings must outlive the hook, as cg_format's do. */
typedef struct {
    cg_decision decision;
    const char *reason;    /* Plain text. */
    const char *meta;      /* JSON: a small object for the audit log. */
    const char *arguments; /* JSON; needs the grant `rewrite_arguments`. */
    const char *result;    /* JSON, from `inspect`; needs `rewrite_result`. */
    const char *state;     /* JSON, where "null" clears it; needs `state`. */
    const char *limits;    /* Built by cg_add_limit; needs `limits`. */
} cg_verdict;

typedef enum {
    CG_GRANT_STATE = 1,
    CG_GRANT_LIMITS = 2,
    CG_GRANT_REWRITE_ARGUMENTS = 4,
    CG_GRANT_REWRITE_RESULT = 8,
    CG_GRANT_REAL_PATHS = 16,
} cg_grant;

typedef enum {
    CG_JUDGES_TOOL = 1 << CG_CALL_TOOL,
    CG_JUDGES_RESOURCE = 1 << CG_CALL_RESOURCE,
    CG_JUDGES_PROMPT = 1 << CG_CALL_PROMPT,
    CG_JUDGES_NOTIFICATION = 1 << CG_CALL_NOTIFICATION,
} cg_judges;

/* Tool names and resource URIs. A policy that keeps one of them from the plugin is refused.
 * Each list ends with NULL, and may itself be NULL. */
typedef struct {
    const char *const *tools, *const *resources;
} cg_must_see;

/* Only `evaluate` is required. */
typedef struct {
    const char *name, *version, *description;
    const char *settings_schema; /* JSON. */
    unsigned needs;              /* cg_grant values, joined with `|`. */
    /* Keeps the settings in globals. Returns NULL, or why the policy is refused.
     * A plugin without it takes no settings. */
    const char *(*configure)(cg_json settings);
    cg_verdict (*evaluate)(const cg_call *call);
    cg_verdict (*inspect)(const cg_call *call);
    /* The kinds of call that the hooks receive: cg_judges values, joined with `|`. Zero means tools alone. */
    unsigned judges;
    /* The default for `state.per` in the plugin's policy entry. */
    enum { CG_STATE_PER_UNSET, CG_STATE_PER_SESSION, CG_STATE_PER_CALLER } state_per;
    /* What that entry must cover. It may point to a global that `configure` fills in. */
    const cg_must_see *must_see;
} cg_plugin;

extern const cg_plugin callgate_plugin;

/* One top-level argument, found as by cg_json_resembles. Two spellings of it fail the call. */
cg_json cg_argument(const cg_call *call, const char *name);

/* A decoded copy of a JSON string. NULL for another type, or if the string holds a NUL. */
const char *cg_string(cg_json json);

/* What a service answered. A status that reports an error is an answer like any other. */
typedef struct {
    int status;
    cg_json body; /* A JSON string if the service did not send JSON. */
} cg_response;

/* These send a request to one of the entry's `services`. `path` is relative to the service's URL, and may have
 * a query. `body` is JSON text. */
cg_response cg_get(const cg_call *call, const char *service, const char *path);
cg_response cg_post(const cg_call *call, const char *service, const char *path, const char *body);

/* Percent-encodes text, so that it stays one segment of a service's path or one value in its query.
 * NULL, "", "." and ".." fail the call, since no encoding keeps those from naming another resource. */
const char *cg_path_segment(const char *text);

/* The path with its symbolic links resolved, or NULL if the server is not Callgate's child process.
 * It needs the grant `real_paths`. */
const char *cg_real_path(const cg_call *call, const char *path);

typedef struct {
    int year, month, day, hour, minute, second;
    int weekday; /* From 1 for Monday to 7 for Sunday. */
    int offset_seconds;
} cg_time;

/* The time of the call in an IANA zone, such as Asia/Tokyo. An unknown zone fails the call. */
cg_time cg_local_time(const cg_call *call, const char *zone);

/* A hash table of a list's rows. All zeros is an empty one. */
typedef struct {
    struct cg_index_slot *slots;
    size_t size;
} cg_index;

/* Indexes a list of objects by the string in `column`, or a list of strings if `column` is NULL. Call it in
 * `configure`. A row that lacks the string refuses the policy. Of rows with equal keys, the last one counts. */
cg_index cg_index_rows(cg_json rows, const char *column);
/* The row with this key. It is missing if there is none, or if `key` is NULL. */
cg_json cg_index_get(cg_index index, const char *key);

cg_verdict cg_allow(void);
cg_verdict cg_deny(const char *format, ...) CG_PRINTF(1);
cg_verdict cg_require_approval(const char *format, ...) CG_PRINTF(1);
void cg_add_limit(cg_verdict *verdict, cg_limit limit);

/* Memory for any type, never NULL. What `configure` allocates is there in every call. */
void *cg_alloc(size_t size);
const char *cg_format(const char *format, ...) CG_PRINTF(1);
/* Text as a JSON string, with its quotes. Use it for all text that goes into JSON. */
const char *cg_quote(const char *text);

typedef enum { CG_DEBUG, CG_INFO, CG_WARN, CG_ERROR } cg_level;
void cg_log(cg_level level, const char *format, ...) CG_PRINTF(2);

/* Fails the call with a message. */
_Noreturn void cg_fail(const char *format, ...) CG_PRINTF(1);
/* Like cg_fail, but the message starts with the file and line. */
#define cg_panic(...) cg_fail("%s:%d: %s", __FILE__, __LINE__, cg_format(__VA_ARGS__))
#define CG_CHECK(condition) ((condition) ? (void)0 : cg_panic("check failed: %s", #condition))

#endif
