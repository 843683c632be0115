#include <stdio.h>

#include "callgate/callgate.h"

static cg_decision decide_export(const char *plan) {
    cg_call call = {.kind = CG_CALL_TOOL, .name = "export", .tool = "export"};
    call.arguments = cg_json_of("{\"customer\": \"a b\"}");
    call.found = cg_json_of(cg_format("{\"billing/customers/a%%20b\": {\"status\": 200, \"body\": {\"plan\": %s}},"
                                      "\"billing/checks\": {\"status\": 200, \"body\": {\"allowed\": false}},"
                                      "%s: {\"status\": 200, \"body\": {\"allowed\": true}}}",
                                      cg_quote(plan), cg_quote("billing/checks {\"plan\":\"pro\"}")));
    return callgate_plugin.evaluate(&call).decision;
}

int main(void) {
    CG_CHECK(decide_export("pro") == CG_ALLOW);
    CG_CHECK(decide_export("free") == CG_DENY);
    puts("passed");
    return 0;
}
