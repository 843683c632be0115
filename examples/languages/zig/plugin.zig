//! Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.

const std = @import("std");
const callgate = @import("callgate/callgate.zig");

pub const about: callgate.About = .{
    .name = "spend-cap",
    .version = "1.0.0",
    .needs = &.{.state},
    .judges = &.{ .tool, .resource, .prompt },
};

pub const Settings = struct { cap: i64 };

const Ledger = struct { spent: u64 = 0 };

const Definition = struct { annotations: struct { destructiveHint: bool } };

pub fn evaluate(call: callgate.Call, settings: Settings) !callgate.Verdict {
    if (isPrivate(call)) return .deny(try call.print("{s} is private", .{call.name}));
    if (call.kind != .tool) return .allow;
    if (isDestructive(call)) return .deny(try call.print("{s} is destructive", .{call.name}));
    if (std.mem.eql(u8, call.tool, "crash")) @panic("boom");
    const argument = call.argument(u64, "amount") catch return .deny("amount must be a whole number");
    const amount = argument orelse return .allow;
    const ledger = try call.state.as(?Ledger, call.allocator) orelse Ledger{};
    const spent = ledger.spent +| amount;
    if (spent > settings.cap) {
        return .deny(try call.print("over the cap of {d} for {s}", .{ settings.cap, call.tool }));
    }
    return .{ .decision = .allow, .state = try callgate.Json.from(call.allocator, Ledger{ .spent = spent }) };
}

fn isPrivate(call: callgate.Call) bool {
    return switch (call.kind) {
        .resource => std.mem.startsWith(u8, call.name, "ledger://private/"),
        .prompt => std.mem.eql(u8, call.name, "payroll"),
        else => false,
    };
}

fn isDestructive(call: callgate.Call) bool {
    const json = call.definition orelse return false;
    const definition = json.as(Definition, call.allocator) catch return false;
    return definition.annotations.destructiveHint;
}

pub fn inspect(call: callgate.Call, _: Settings) !callgate.Verdict {
    if (call.kind != .tool) return .allow;
    const result = call.result orelse return .allow;
    return if (result.contains("CONFIDENTIAL")) .deny("confidential") else .allow;
}

pub const panic = callgate.panic;
pub const std_options = callgate.std_options;
comptime {
    callgate.register(@This());
}
