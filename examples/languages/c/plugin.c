/* Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results. */
#include <inttypes.h>
#include <string.h>

#include "callgate/callgate.h"

static int64_t cap;

static const char *configure(cg_json settings) {
    return cg_json_int(cg_json_get(settings, "cap"), &cap) ? NULL : "`cap` must be an integer";
}

static bool is_private(const cg_call *call) {
    static const char prefix[] = "ledger://private/";
    if (call->kind == CG_CALL_RESOURCE) return strncmp(call->name, prefix, strlen(prefix)) == 0;
    return strcmp(call->name, "payroll") == 0;
}

static bool is_destructive(const cg_call *call) {
    cg_json annotations = cg_json_get(call->definition, "annotations");
    bool hint;
    return cg_json_bool(cg_json_get(annotations, "destructiveHint"), &hint) && hint;
}

static cg_verdict evaluate(const cg_call *call) {
    if (call->kind != CG_CALL_TOOL) return is_private(call) ? cg_deny("%s is private", call->name) : cg_allow();
    if (is_destructive(call)) return cg_deny("%s is destructive", call->name);
    if (strcmp(call->tool, "crash") == 0) cg_panic("boom");
    cg_json argument = cg_argument(call, "amount");
    if (cg_json_absent(argument)) return cg_allow();

    int64_t amount, spent = 0;
    if (!cg_json_int(argument, &amount) || amount < 0) return cg_deny("amount must be a whole number");
    cg_json stored = cg_json_get(call->state, "spent");
    CG_CHECK(cg_json_absent(stored) || (cg_json_int(stored, &spent) && spent >= 0));
    if (spent > cap || amount > cap - spent) return cg_deny("over the cap of %" PRId64 " for %s", cap, call->tool);
    return (cg_verdict){.decision = CG_ALLOW, .state = cg_format("{\"spent\":%" PRId64 "}", spent + amount)};
}

static cg_verdict inspect(const cg_call *call) {
    if (call->kind != CG_CALL_TOOL) return cg_allow();
    return cg_json_contains(call->result, "CONFIDENTIAL") ? cg_deny("confidential") : cg_allow();
}

const cg_plugin callgate_plugin = {
    .name = "spend-cap",
    .version = "1.0.0",
    .needs = CG_GRANT_STATE,
    .judges = CG_JUDGES_TOOL | CG_JUDGES_RESOURCE | CG_JUDGES_PROMPT,
    .configure = configure,
    .evaluate = evaluate,
    .inspect = inspect,
};
