from callgate import Call, Plugin, Verdict, allow, deny


def evaluate(call: Call, settings: None) -> Verdict:
    command = call.argument("command")
    if isinstance(command, str) and "rm -rf" in command:
        return deny("rm -rf is not allowed")
    return allow()


plugin = Plugin(name="my-plugin", version="0.1.0", evaluate=evaluate)
