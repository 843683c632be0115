#include <stdio.h>

#include "callgate/callgate.h"

static cg_decision decide(const char *arguments) {
    cg_call call = {.kind = CG_CALL_TOOL, .name = "run", .tool = "run", .arguments = cg_json_of(arguments)};
    return callgate_plugin.evaluate(&call).decision;
}

int main(void) {
    CG_CHECK(decide("{\"command\": \"rm -rf build\"}") == CG_DENY);
    CG_CHECK(decide("{\"command\": \"ls\"}") == CG_ALLOW);
    puts("passed");
    return 0;
}
