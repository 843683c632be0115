/* The module's exports. Native tests leave this file out. */
#include <string.h>

#include "callgate.h"
#include "host.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* These are in the order of cg_call_kind, and of the bits of cg_grant. */
static const char *const kind_names[] = {"tool", "resource", "prompt", "notification"};
static const char *const grant_names[] = {"state", "limits", "rewrite_arguments", "rewrite_result", "real_paths"};

static cg_json read_input(size_t length) {
    char *text = cg_alloc(length);
    cg_host_read_input(text);
    return (cg_json){text, length};
}

/* `json` is NULL for a member that is left out. */
typedef struct {
    const char *key, *json;
} member;

static char *append(char *out, const char *text) {
    size_t length = strlen(text);
    memcpy(out, text, length);
    return out + length;
}

/* Answers with an object. The list ends with a NULL key. */
static void write_output(const member *members) {
    size_t size = sizeof "{}";
    for (const member *m = members; m->key; m++) {
        if (m->json) size += strlen(m->key) + strlen(m->json) + sizeof ",\"\":";
    }
    char *text = cg_alloc(size), *out = append(text, "{");
    for (const member *m = members; m->key; m++) {
        if (!m->json) continue;
        out = append(out, out == text + 1 ? "\"" : ",\"");
        out = append(append(append(out, m->key), "\":"), m->json);
    }
    cg_host_write_output(text, (size_t)(append(out, "}") - text));
}

static const char *quoted(const char *text) { return text ? cg_quote(text) : NULL; }

static const char *read_text(cg_json json) {
    const char *text = cg_string(json);
    if (!text && !cg_json_absent(json)) cg_fail("a name in the call holds a NUL, or is not a string");
    return text;
}

static cg_call_kind read_kind(cg_json json) {
    const char *name = read_text(json);
    if (!name) return CG_CALL_TOOL;
    for (size_t kind = 0; kind < COUNT(kind_names); kind++) {
        if (!strcmp(name, kind_names[kind])) return (cg_call_kind)kind;
    }
    cg_fail("the call has the unknown kind `%s`", name);
}

/* One pass, because the arguments and the result may be long. */
static cg_call read_call(cg_json input) {
    cg_call call = {0};
    for (cg_json key, value = {0}; cg_json_next_member(input, &key, &value);) {
        char name[32];
        if (!cg_json_decode(key, name, sizeof name)) continue;
        if (!strcmp(name, "call_id")) call.call_id = read_text(value);
        else if (!strcmp(name, "kind")) call.kind = read_kind(value);
        else if (!strcmp(name, "name")) call.name = read_text(value);
        else if (!strcmp(name, "definition")) call.definition = value;
        else if (!strcmp(name, "tool")) call.tool = read_text(value);
        else if (!strcmp(name, "server_tool")) call.server_tool = read_text(value);
        else if (!strcmp(name, "server")) call.server = read_text(value);
        else if (!strcmp(name, "category")) call.category = read_text(value);
        else if (!strcmp(name, "session")) call.session = read_text(value);
        else if (!strcmp(name, "time_ms")) cg_json_int(value, &call.time_ms);
        else if (!strcmp(name, "arguments")) call.arguments = value;
        else if (!strcmp(name, "state")) call.state = value;
        else if (!strcmp(name, "result")) call.result = value;
        else if (!strcmp(name, "error")) call.error = value;
        else if (!strcmp(name, "found")) call.found = value;
        else if (!strcmp(name, "caller")) {
            call.caller.id = read_text(cg_json_get(value, "id"));
            call.caller.groups = cg_json_get(value, "groups");
            call.caller.claims = cg_json_get(value, "claims");
        }
    }
    if (!call.tool) call.tool = "";
    if (!call.server_tool) call.server_tool = "";
    if (!call.name) call.name = call.tool;
    return call;
}

static void judge(cg_verdict (*hook)(const cg_call *), size_t length) {
    static const char *const decisions[] = {"\"deny\"", "\"allow\"", "\"require_approval\""};
    if (!hook) cg_fail("this hook is not set in callgate_plugin");
    cg_call call = read_call(read_input(length));
    cg_verdict verdict = hook(&call);
    CG_CHECK((unsigned)verdict.decision <= CG_REQUIRE_APPROVAL);
    write_output((member[]){
        {"decision", decisions[verdict.decision]},
        {"reason", quoted(verdict.reason)},
        {"meta", verdict.meta},
        {"arguments", verdict.arguments},
        {"result", verdict.result},
        {"state", verdict.state},
        {"limits", verdict.limits},
        {0},
    });
}

static const char *refuse_any(cg_json settings) {
    cg_json key, value = {0};
    bool empty = cg_json_kind(settings) == CG_OBJECT && !cg_json_next_member(settings, &key, &value);
    return empty ? NULL : "this plugin takes no settings";
}

/* Returns a JSON list of the names whose bits are set in `flags`. */
static const char *list_flags(unsigned flags, const char *const *names, size_t count) {
    const char *list = "";
    for (size_t bit = 0; bit < count; bit++) {
        if (flags >> bit & 1) list = cg_format("%s%s\"%s\"", list, *list ? "," : "", names[bit]);
    }
    return cg_format("[%s]", list);
}

/* Returns a JSON list of `texts`, which ends with NULL. */
static const char *list_texts(const char *const *texts) {
    size_t size = sizeof "[]";
    for (size_t i = 0; texts && texts[i]; i++) size += strlen(cg_quote(texts[i])) + 1;
    char *list = cg_alloc(size), *out = append(list, "[");
    for (size_t i = 0; texts && texts[i]; i++) out = append(append(out, i ? "," : ""), cg_quote(texts[i]));
    strcpy(out, "]");
    return list;
}

static const char *must_see_json(const cg_must_see *must_see) {
    if (!must_see) return NULL;
    return cg_format("{\"tools\":%s,\"resources\":%s}", list_texts(must_see->tools), list_texts(must_see->resources));
}

CG_EXPORT("evaluate") void cg_export_evaluate(size_t length) { judge(callgate_plugin.evaluate, length); }

CG_EXPORT("inspect") void cg_export_inspect(size_t length) { judge(callgate_plugin.inspect, length); }

CG_EXPORT("configure") void cg_export_configure(size_t length) {
    cg_json settings = read_input(length);
    const char *error = callgate_plugin.configure ? callgate_plugin.configure(settings) : refuse_any(settings);
    write_output((member[]){{"error", quoted(error)}, {0}});
    /* Calls start from here. With a block in hand, most never pay for growing the module's memory. */
    cg_start_block();
}

CG_EXPORT("describe") void cg_export_describe(size_t length) {
    (void)length;
    static const char *const scopes[] = {NULL, "session", "caller"};
    const cg_plugin *plugin = &callgate_plugin;
    CG_CHECK((unsigned)plugin->state_per < COUNT(scopes));
    write_output((member[]){
        {"name", quoted(plugin->name)},
        {"version", quoted(plugin->version)},
        {"description", quoted(plugin->description)},
        {"needs", list_flags(plugin->needs, grant_names, COUNT(grant_names))},
        {"judges", list_flags(plugin->judges ? plugin->judges : CG_JUDGES_TOOL, kind_names, COUNT(kind_names))},
        {"state_per", quoted(scopes[plugin->state_per])},
        {"must_see", must_see_json(plugin->must_see)},
        {"settings_schema", plugin->settings_schema},
        {"hooks", cg_format("[\"describe\",\"configure\",\"evaluate\"%s]", plugin->inspect ? ",\"inspect\"" : "")},
        {0},
    });
}
