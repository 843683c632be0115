/* A Callgate plugin that stops `rm -rf`. */
#include <string.h>

#include "callgate/callgate.h"

static cg_verdict evaluate(const cg_call *call) {
    cg_json argument = cg_argument(call, "command");
    if (cg_json_absent(argument)) return cg_allow();
    const char *command = cg_string(argument);
    if (!command) return cg_deny("command must be a string with no NUL");
    if (strstr(command, "rm -rf")) return cg_deny("rm -rf is not allowed");
    return cg_allow();
}

const cg_plugin callgate_plugin = {.name = "my-plugin", .version = "0.1.0", .evaluate = evaluate};
