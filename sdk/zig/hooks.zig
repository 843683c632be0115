//! The module's exports. Not for direct use.

const std = @import("std");
const builtin = @import("builtin");
const Allocator = std.mem.Allocator;
const Call = @import("Call.zig");
const Json = @import("Json.zig");
const Verdict = @import("Verdict.zig");
const host = @import("host.zig");

pub fn register(comptime Plugin: type) void {
    // A native test has no host to call.
    if (!builtin.cpu.arch.isWasm()) return;
    const exports = Exports(Plugin);
    @export(&exports.describe, .{ .name = "describe" });
    @export(&exports.configure, .{ .name = "configure" });
    @export(&exports.evaluate, .{ .name = "evaluate" });
    if (@hasDecl(Plugin, "inspect")) @export(&exports.inspect, .{ .name = "inspect" });
}

fn Exports(comptime Plugin: type) type {
    return struct {
        var settings: ?Plugin.Settings = null;

        fn describe(_: usize) callconv(.c) void {
            writeOutput(Plugin.about);
        }

        fn configure(length: usize) callconv(.c) void {
            var loaded: Plugin.Settings = undefined;
            var refusal = readSettings(Plugin.Settings, readInput(length), &loaded);
            if (@hasDecl(Plugin, "configure")) refusal = refusal orelse Plugin.configure(heap, &loaded);
            if (refusal == null) settings = loaded;
            writeOutput(.{ .@"error" = refusal });
            heap = call_memory.allocator();
        }

        fn evaluate(length: usize) callconv(.c) void {
            judge(Plugin.evaluate, length);
        }

        fn inspect(length: usize) callconv(.c) void {
            judge(Plugin.inspect, length);
        }

        fn judge(comptime hook: anytype, length: usize) void {
            const call = readCall(readInput(length)) catch @panic("cannot read the call");
            const answer: anyerror!Verdict = hook(call, settings orelse @panic("the plugin is not configured"));
            if (answer) |verdict| writeOutput(verdict) else |cause| writeOutput(.{ .@"error" = @errorName(cause) });
        }
    };
}

/// Returns why the settings are refused, if they are.
fn readSettings(comptime Settings: type, json: Json, settings: *Settings) ?[]const u8 {
    const info = @typeInfo(Settings).@"struct";
    var members = json.members() catch return "the settings must be an object";
    next: while (members.next()) |member| {
        const key = member.key.as([]const u8, heap) catch @panic("cannot read the settings");
        for (info.field_names) |name| if (std.mem.eql(u8, key, name)) continue :next;
        return print("unknown setting `{s}`", .{key});
    }
    inline for (info.field_names, info.field_types, 0..) |name, Field, index| {
        @field(settings, name) = json.readField(Settings, index, heap) catch |cause|
            return print("`{s}` must be given, as {s} ({t})", .{ name, @typeName(Field), cause });
    }
    return null;
}

/// One pass, because the arguments and the result may be long.
fn readCall(json: Json) Json.Error!Call {
    const info = @typeInfo(Call).@"struct";
    var call: Call = .{ .allocator = heap };
    var members = try json.members();
    while (members.next()) |member| {
        // A null member keeps the field's default, such as the empty `tool` of a resource.
        if (std.mem.eql(u8, member.value.text, Json.nil.text)) continue;
        const key = try member.key.as([]const u8, call.allocator);
        inline for (info.field_names, info.field_types) |name, Field| {
            if (Field != Allocator and std.mem.eql(u8, key, name)) {
                @field(call, name) = try member.value.as(Field, call.allocator);
            }
        }
    }
    if (call.name.len == 0) call.name = call.tool;
    return call;
}

fn readInput(length: usize) Json {
    const text = heap.alloc(u8, length) catch outOfMemory();
    host.read_input(text.ptr);
    return .{ .text = text };
}

fn writeOutput(value: anytype) void {
    const text = std.json.Stringify.valueAlloc(heap, value, .{ .emit_null_optional_fields = false }) catch outOfMemory();
    host.write_output(text.ptr, text.len);
}

fn print(comptime template: []const u8, values: anytype) []const u8 {
    return heap.print(template, values) catch outOfMemory();
}

fn outOfMemory() noreturn {
    @panic("out of memory");
}

/// It becomes `call_memory` after `configure`, so that large settings cannot use up the calls' buffer.
var heap: Allocator = std.heap.wasm_allocator;

/// Most calls fit in the buffer, and so never pay for growing the module's memory.
var call_memory: std.heap.BufferFirstAllocator = .init(&call_buffer, std.heap.wasm_allocator);
var call_buffer: [32 * 1024]u8 = undefined;

pub const panic = std.debug.FullPanic(logAndTrap);

fn logAndTrap(message: []const u8, _: ?usize) noreturn {
    writeLog(.err, message);
    @trap();
}

pub const std_options: std.Options = .{ .log_level = .debug, .logFn = logFormatted };

fn logFormatted(comptime level: std.log.Level, comptime _: @EnumLiteral(), comptime template: []const u8, values: anytype) void {
    writeLog(level, print(template, values));
}

fn writeLog(level: std.log.Level, line: []const u8) void {
    const number: u32 = switch (level) {
        .debug => 0,
        .info => 1,
        .warn => 2,
        .err => 3,
    };
    host.log(number, line.ptr, line.len);
}
