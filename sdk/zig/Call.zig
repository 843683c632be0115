//! One request to judge, and who made it. The defaults are for tests.

const std = @import("std");
const Json = @import("Json.zig");
const lookup = @import("lookup.zig");
const Call = @This();

/// Its memory ends with the call, so nothing needs to be freed.
allocator: std.mem.Allocator,
call_id: []const u8 = "",
kind: Kind = .tool,
/// The tool's or prompt's name, the resource's URI, or the notification's method.
name: []const u8 = "",
/// The policy's name for the tool. It is empty for any other kind.
tool: []const u8 = "",
/// The server's own name for the tool.
server_tool: []const u8 = "",
/// The tool as its server lists it, if that is known.
definition: ?Json = null,
/// The server's alias.
server: ?[]const u8 = null,
category: ?[]const u8 = null,
/// A label, never the session id itself.
session: []const u8 = "",
caller: Caller = .{},
time_ms: u64 = 0,
/// Best read with `argument`, which also finds other spellings of a name.
arguments: Json = .{ .text = "{}" },
/// What this plugin last stored, or JSON's null.
state: Json = .nil,
/// In `inspect`, this or `error` holds the server's answer.
result: ?Json = null,
@"error": ?Json = null,
/// The answers to lookups. A test sets them by name: `SERVICE/PATH`, `real_path:PATH` or `local_time:ZONE`.
/// To tell POST requests apart, it adds a space and the compact body.
found: Json = .{ .text = "{}" },

pub const get = lookup.get;
pub const post = lookup.post;
pub const realPath = lookup.realPath;
pub const localTime = lookup.localTime;
pub const pathSegment = lookup.pathSegment;

/// What a call is about. Only `inspect` receives notifications.
pub const Kind = enum { tool, resource, prompt, notification };

pub const Caller = struct {
    id: ?[]const u8 = null,
    groups: []const []const u8 = &.{},
    claims: Json = .nil,
};

/// One top-level argument, or null when it is absent or null.
///
/// It is found as a lenient server would find it: ASCII case aside, with U+017F for `s` or U+212A for
/// `k`, and with anything after a NUL ignored. Two such spellings in one call are an error.
pub fn argument(call: Call, comptime T: type, name: []const u8) (Json.Error || error{AmbiguousArgument})!?T {
    var found: ?Json = null;
    var members = try call.arguments.members();
    while (members.next()) |member| {
        if (!resembles(try member.key.as([]const u8, call.allocator), name)) continue;
        if (found != null) return error.AmbiguousArgument;
        found = member.value;
    }
    return try (found orelse Json.nil).as(?T, call.allocator);
}

/// Formats text that outlives the hook, such as a reason.
pub fn print(call: Call, comptime template: []const u8, values: anytype) error{OutOfMemory}![]const u8 {
    return call.allocator.print(template, values);
}

fn resembles(key: []const u8, name: []const u8) bool {
    var rest = std.mem.sliceTo(key, 0);
    for (name) |byte| {
        const wanted = std.ascii.toLower(byte);
        const twin: []const u8 = switch (wanted) {
            's' => "\u{17F}",
            'k' => "\u{212A}",
            else => "",
        };
        if (rest.len > 0 and std.ascii.toLower(rest[0]) == wanted) {
            rest = rest[1..];
        } else if (twin.len > 0 and std.mem.startsWith(u8, rest, twin)) {
            rest = rest[twin.len..];
        } else return false;
    }
    return rest.len == 0;
}
