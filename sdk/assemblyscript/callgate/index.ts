// Callgate's AssemblyScript SDK: a plugin is a function from a call to a verdict.

export { Call, Caller } from "./call";
export { Json, Kind } from "./json";
export { Plugin } from "./plugin";
export { allow, deny, Limit, requireApproval, Verdict } from "./verdict";
