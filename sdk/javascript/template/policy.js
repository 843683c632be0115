import { allow, argument, definePlugin, deny } from "./callgate/index.js";

export default definePlugin({
  name: "my-plugin",
  version: "0.1.0",

  evaluate(call) {
    const command = argument(call, "command");
    if (typeof command === "string" && command.includes("rm -rf")) return deny("rm -rf is not allowed");
    return allow();
  },
});
