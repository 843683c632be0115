//! Questions that only Callgate can answer. Use them as methods of `Call`.
//!
//! A hook cannot wait. When an answer is missing, the hook ends with the request, and Callgate runs it again
//! with the answer in its input. These functions return no error, so that no `catch` can make a verdict of one.

const std = @import("std");
const builtin = @import("builtin");
const Call = @import("Call.zig");
const Json = @import("Json.zig");
const host = @import("host.zig");

/// What a service answered. A status that reports an error is an answer like any other.
pub const Response = struct {
    status: u16,
    /// A JSON string if the service did not send JSON.
    body: Json = .nil,
};

/// The date and time of a call in one zone. The defaults are for tests.
pub const LocalTime = struct {
    year: i32 = 0,
    month: u8 = 0,
    day: u8 = 0,
    hour: u8 = 0,
    minute: u8 = 0,
    second: u8 = 0,
    /// From 1 for Monday to 7 for Sunday.
    weekday: u8 = 0,
    offset_seconds: i32 = 0,
};

/// Sends a GET request to one of the entry's `services`. `path` is relative to the service's URL, and may have
/// a query. Pass text from the call through `pathSegment`.
pub fn get(call: Call, service: []const u8, path: []const u8) Response {
    const name = print(call, "{s}/{s}", .{ service, path });
    return lookUp(Response, call, name, name, .{ .service = service, .path = path });
}

/// Like `get`, but sends a POST request with any body that `std.json` can encode.
pub fn post(call: Call, service: []const u8, path: []const u8, body: anytype) Response {
    const name = print(call, "{s}/{s}", .{ service, path });
    const json: Json = .{ .text = print(call, "{f}", .{std.json.fmt(body, .{})}) };
    const key = print(call, "{s} {s}", .{ name, json.text });
    return lookUp(Response, call, key, name, .{ .service = service, .path = path, .body = json });
}

/// The path with its symbolic links resolved, or null if the server is not Callgate's child process.
/// It needs the grant `real_paths`.
pub fn realPath(call: Call, path: []const u8) ?[]const u8 {
    const name = print(call, "real_path:{s}", .{path});
    return lookUp(struct { path: ?[]const u8 }, call, name, name, .{ .real_path = path }).path;
}

/// The time of the call in an IANA zone, such as Asia/Tokyo. An unknown zone fails the call.
pub fn localTime(call: Call, zone: []const u8) LocalTime {
    const name = print(call, "local_time:{s}", .{zone});
    return lookUp(LocalTime, call, name, name, .{ .local_time = zone });
}

/// Percent-encodes text, so that it stays one segment of a service's path or one value in its query.
/// It panics on "", "." and "..", since no encoding keeps those from naming another resource.
pub fn pathSegment(call: Call, text: []const u8) []const u8 {
    if (std.mem.startsWith(u8, "..", text)) std.debug.panic("\"{s}\" cannot be a path segment", .{text});
    return print(call, "{f}", .{std.fmt.alt(std.Uri.Component{ .raw = text }, .formatEscaped)});
}

fn lookUp(comptime Answer: type, call: Call, key: []const u8, name: []const u8, request: anytype) Answer {
    const answer = find(call, key) orelse if (comptime builtin.cpu.arch.isWasm()) {
        const output = print(call, "{{\"lookup\":{{{f}:{f}}}}}", .{ std.json.fmt(key, .{}), std.json.fmt(request, .{}) });
        host.write_output(output.ptr, output.len);
        @trap();
    } else stub(call, key, name);
    return answer.as(Answer, call.allocator) catch |cause|
        std.debug.panic("cannot read the answer to `{s}`: {t}", .{ key, cause });
}

/// Only a test's answers match by name. Otherwise a POST could get the answer to a GET of the same path.
fn stub(call: Call, key: []const u8, name: []const u8) Json {
    return find(call, name) orelse
        std.debug.panic("the test does not answer a lookup: add `{s}` to its call's `found`", .{key});
}

fn find(call: Call, key: []const u8) ?Json {
    return call.found.get(key, call.allocator) catch |cause| std.debug.panic("cannot read `found`: {t}", .{cause});
}

fn print(call: Call, comptime template: []const u8, values: anytype) []const u8 {
    return call.print(template, values) catch @panic("out of memory");
}
