/* A Callgate plugin that caps the sum of `amount` over calls, and withholds confidential results. */
#include <inttypes.h>
#include <string.h>

#include "callgate/callgate.h"

static int64_t cap;

static const char *configure(cg_json settings) {
    return cg_json_int(cg_json_get(settings, "cap"), &cap) ? NULL : "`cap` must be an integer";
}

static cg_verdict evaluate(const cg_call *call) {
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
    return cg_json_contains(call->result, "CONFIDENTIAL") ? cg_deny("confidential") : cg_allow();
}

const cg_plugin callgate_plugin = {
    .name = "spend-cap",
    .version = "1.0.0",
    .needs = CG_GRANT_STATE,
    .configure = configure,
    .evaluate = evaluate,
    .inspect = inspect,
};
