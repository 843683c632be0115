//! A Callgate plugin that stops `rm -rf`.

const std = @import("std");
const callgate = @import("callgate/callgate.zig");

pub const about: callgate.About = .{ .name = "my-plugin", .version = "0.1.0" };

/// The plugin's `settings` in the policy file.
pub const Settings = struct {};

pub fn evaluate(call: callgate.Call, _: Settings) !callgate.Verdict {
    const command = call.argument([]const u8, "command") catch return .deny("command must be one string");
    if (std.mem.find(u8, command orelse "", "rm -rf") != null) return .deny("rm -rf is not allowed");
    return .allow;
}

pub const panic = callgate.panic;
pub const std_options = callgate.std_options;
comptime {
    callgate.register(@This());
}

test "denies only recursive removal" {
    var arena: std.heap.ArenaAllocator = .init(std.testing.allocator);
    defer arena.deinit();
    var call: callgate.Call = .{ .allocator = arena.allocator(), .kind = .tool, .name = "run", .tool = "run" };

    call.arguments = try .from(call.allocator, .{ .command = "rm -rf build" });
    try std.testing.expectEqual(.deny, (try evaluate(call, .{})).decision);
    call.arguments = try .from(call.allocator, .{ .command = "ls" });
    try std.testing.expectEqual(.allow, (try evaluate(call, .{})).decision);
}
