import { allow, argument, type Call, definePlugin, deny, type Verdict } from "./callgate/index.js";

export default definePlugin({
  name: "my-plugin",
  version: "0.1.0",

  evaluate(call: Call): Verdict {
    const command = argument(call, "command");
    if (typeof command === "string" && command.includes("rm -rf")) return deny("rm -rf is not allowed");
    return allow();
  },
});
