//! A plugin's answer. What it points to must outlive the hook: use `call.allocator`.

const Json = @import("Json.zig");
const Verdict = @This();

decision: Decision,
/// For the agent, the approver and the log.
reason: ?[]const u8 = null,
/// A small object for the audit log.
meta: ?Json = null,
/// Replaces the call's arguments. Needs the grant `rewrite_arguments`.
arguments: ?Json = null,
/// Replaces the result, from `inspect`. Needs `rewrite_result`.
result: ?Json = null,
/// Handed back on the next call; `Json.nil` clears it. Needs `state`.
state: ?Json = null,
/// Taken with the policy's own limits, all or none. Needs `limits`.
limits: ?[]const Limit = null,

pub const Decision = enum { allow, deny, require_approval };

/// Admits at most `max` in any span of `window` seconds.
pub const Limit = struct {
    key: []const u8,
    max: f64,
    window: u32,
    cost: f64 = 1,
    per: enum { session, caller, global } = .session,
};

pub const allow: Verdict = .{ .decision = .allow };

pub fn deny(reason: []const u8) Verdict {
    return .{ .decision = .deny, .reason = reason };
}

pub fn requireApproval(reason: []const u8) Verdict {
    return .{ .decision = .require_approval, .reason = reason };
}
