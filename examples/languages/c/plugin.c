/* Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.
 * Four tools show data and lookups. */
#include <inttypes.h>
#include <string.h>

#include "callgate/callgate.h"

static int64_t cap;
static cg_index customers;

static const char *configure(cg_json settings) {
    customers = cg_index_rows(cg_json_get(settings, "customers"), "id");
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

/* Gives a string argument, or "" for anything else. */
static const char *text(const cg_call *call, const char *name) {
    const char *value = cg_string(cg_argument(call, name));
    return value ? value : "";
}

static cg_verdict judge_refund(const char *customer) {
    return cg_json_absent(cg_index_get(customers, customer)) ? cg_deny("unknown customer") : cg_allow();
}

static cg_verdict judge_export(const cg_call *call, const char *customer) {
    cg_response account = cg_get(call, "billing", cg_format("customers/%s", cg_path_segment(customer)));
    if (account.status != 200) return cg_deny("billing answered %d", account.status);
    const char *plan = cg_string(cg_json_get(account.body, "plan"));
    CG_CHECK(plan);
    cg_response check = cg_post(call, "billing", "checks", cg_format("{\"plan\":%s}", cg_quote(plan)));
    bool allowed = false;
    cg_json_bool(cg_json_get(check.body, "allowed"), &allowed);
    return allowed ? cg_allow() : cg_deny("the plan %s has no exports", plan);
}

static cg_verdict judge_read(const cg_call *call, const char *path) {
    const char *real = cg_real_path(call, path);
    if (!real) return cg_deny("the path cannot be resolved");
    const char *last = strrchr(real, '/');
    return last && strcmp(last, "/.env") == 0 ? cg_deny("%s is secret", real) : cg_allow();
}

static cg_verdict judge_trade(const cg_call *call, const char *zone) {
    cg_time now = cg_local_time(call, zone);
    if (now.weekday <= 5 && now.hour >= 9 && now.hour < 17) return cg_allow();
    return cg_deny("closed on day %d at %d:%02d", now.weekday, now.hour, now.minute);
}

static cg_verdict judge_spending(const cg_call *call) {
    cg_json argument = cg_argument(call, "amount");
    if (cg_json_absent(argument)) return cg_allow();

    int64_t amount, spent = 0;
    if (!cg_json_int(argument, &amount) || amount < 0) return cg_deny("amount must be a whole number");
    cg_json stored = cg_json_get(call->state, "spent");
    CG_CHECK(cg_json_absent(stored) || (cg_json_int(stored, &spent) && spent >= 0));
    if (spent > cap || amount > cap - spent) return cg_deny("over the cap of %" PRId64 " for %s", cap, call->tool);
    return (cg_verdict){.decision = CG_ALLOW, .state = cg_format("{\"spent\":%" PRId64 "}", spent + amount)};
}

static cg_verdict evaluate(const cg_call *call) {
    if (call->kind != CG_CALL_TOOL) return is_private(call) ? cg_deny("%s is private", call->name) : cg_allow();
    if (is_destructive(call)) return cg_deny("%s is destructive", call->name);
    if (strcmp(call->tool, "crash") == 0) cg_panic("boom");
    if (strcmp(call->tool, "refund") == 0) return judge_refund(text(call, "customer"));
    if (strcmp(call->tool, "export") == 0) return judge_export(call, text(call, "customer"));
    if (strcmp(call->tool, "read") == 0) return judge_read(call, text(call, "path"));
    if (strcmp(call->tool, "trade") == 0) return judge_trade(call, text(call, "zone"));
    return judge_spending(call);
}

static cg_verdict inspect(const cg_call *call) {
    if (call->kind != CG_CALL_TOOL) return cg_allow();
    if (cg_json_contains(call->result, "CONFIDENTIAL")) return cg_deny("confidential");
    if (strcmp(call->tool, "export") != 0) return cg_allow();
    const char *path = cg_format("embargoes/%s", cg_path_segment(text(call, "customer")));
    return cg_get(call, "billing", path).status == 404 ? cg_allow() : cg_deny("embargoed");
}

const cg_plugin callgate_plugin = {
    .name = "spend-cap",
    .version = "1.0.0",
    .needs = CG_GRANT_STATE | CG_GRANT_REAL_PATHS,
    .judges = CG_JUDGES_TOOL | CG_JUDGES_RESOURCE | CG_JUDGES_PROMPT,
    .configure = configure,
    .evaluate = evaluate,
    .inspect = inspect,
};
