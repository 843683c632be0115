// Callgate's AssemblyScript SDK: a plugin is a function from a call to a verdict.

export { Call, Caller } from "./call";
export { Json, Kind } from "./json";
export { LocalTime, pathSegment, Response } from "./lookup";
export { Plugin } from "./plugin";
export { allow, deny, Limit, requireApproval, Verdict } from "./verdict";
