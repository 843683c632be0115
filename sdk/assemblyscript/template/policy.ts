import { allow, Call, deny, Plugin, Verdict } from "./callgate";

function evaluate(call: Call): Verdict {
  const command = call.argument("command");
  if (command.isString && command.asString().includes("rm -rf")) return deny("rm -rf is not allowed");
  return allow();
}

export const plugin = new Plugin("my-plugin", "0.1.0", evaluate);
