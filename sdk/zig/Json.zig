//! The text of one valid JSON value, read only as far as it is asked for.

const std = @import("std");
const Allocator = std.mem.Allocator;
const Json = @This();

/// With no space around it.
text: []const u8,

pub const nil: Json = .{ .text = "null" };

pub const Error = error{ WrongType, MissingField, OutOfMemory };

/// Encodes any value that `std.json` can.
pub fn from(allocator: Allocator, value: anytype) error{OutOfMemory}!Json {
    return .{ .text = try std.json.Stringify.valueAlloc(allocator, value, .{}) };
}

/// Reads the value as a bool, number, string, enum, optional, slice, struct or `Json`. Unknown keys are ignored.
///
/// It is stricter than `std.json`, which takes "5" for 5 and a list of bytes for a string: a policy must
/// see the type that the server will. An integer has no fraction or exponent.
pub fn as(json: Json, comptime T: type, allocator: Allocator) Error!T {
    if (T == Json) return json;
    if (T == []const u8) return json.string(allocator);
    switch (@typeInfo(T)) {
        .bool => return if (json.is("true")) true else if (json.is("false")) false else error.WrongType,
        .int => return std.fmt.parseInt(T, json.text, 10) catch error.WrongType,
        .float => return std.fmt.parseFloat(T, json.text) catch error.WrongType,
        .@"enum" => return std.meta.stringToEnum(T, try json.string(allocator)) orelse error.WrongType,
        .optional => |info| return if (json.is("null")) null else try json.as(info.child, allocator),
        .pointer => |info| {
            var list: std.ArrayList(info.child) = .empty;
            var items = try json.elements();
            while (items.next()) |item| try list.append(allocator, try item.as(info.child, allocator));
            return list.items;
        },
        .@"struct" => |info| {
            var value: T = undefined;
            inline for (info.field_names, 0..) |name, index| @field(value, name) = try json.readField(T, index, allocator);
            return value;
        },
        else => @compileError("cannot read JSON as " ++ @typeName(T)),
    }
}

/// The member for a struct's field, or the field's default.
pub fn readField(json: Json, comptime T: type, comptime index: usize, allocator: Allocator) Error!@typeInfo(T).@"struct".field_types[index] {
    const info = @typeInfo(T).@"struct";
    const Field = info.field_types[index];
    if (try json.get(info.field_names[index], allocator)) |member| return member.as(Field, allocator);
    return info.field_attrs[index].defaultValue(Field) orelse error.MissingField;
}

/// The object's member with exactly this key.
pub fn get(json: Json, key: []const u8, allocator: Allocator) Error!?Json {
    var items = try json.members();
    while (items.next()) |member| {
        if (std.mem.eql(u8, try member.key.string(allocator), key)) return member.value;
    }
    return null;
}

/// Searches the JSON text, escapes and keys included.
pub fn contains(json: Json, needle: []const u8) bool {
    return std.mem.find(u8, json.text, needle) != null;
}

pub fn elements(json: Json) error{WrongType}!Elements {
    return .{ .rest = try json.inside('[') };
}

pub fn members(json: Json) error{WrongType}!Members {
    return .{ .items = .{ .rest = try json.inside('{') } };
}

pub const Elements = struct {
    rest: []const u8,

    const gaps = ",: \t\r\n";

    pub fn next(items: *Elements) ?Json {
        const text = std.mem.trimStart(u8, items.rest, gaps);
        if (text.len == 0) return null;
        var depth: usize = 0;
        var end: usize = 0;
        while (end < text.len) : (end += 1) switch (text[end]) {
            '"' => {
                end += 1;
                while (text[end] != '"') end += if (text[end] == '\\') 2 else 1;
            },
            '{', '[' => depth += 1,
            '}', ']' => depth -= 1,
            ',', ':', ' ', '\t', '\r', '\n' => if (depth == 0) break,
            else => {},
        };
        items.rest = text[end..];
        return .{ .text = text[0..end] };
    }
};

pub const Members = struct {
    items: Elements,

    pub fn next(object: *Members) ?struct { key: Json, value: Json } {
        const key = object.items.next() orelse return null;
        return .{ .key = key, .value = object.items.next() orelse return null };
    }
};

/// Lets `std.json` write the text as it is.
pub fn jsonStringify(json: Json, writer: *std.json.Stringify) !void {
    try writer.print("{s}", .{json.text});
}

fn string(json: Json, allocator: Allocator) Error![]const u8 {
    const body = try json.inside('"');
    if (std.mem.findScalar(u8, body, '\\') == null) return body;
    return std.json.parseFromSliceLeaky([]const u8, allocator, json.text, .{}) catch |cause| switch (cause) {
        error.OutOfMemory => error.OutOfMemory,
        else => error.WrongType,
    };
}

fn inside(json: Json, opener: u8) error{WrongType}![]const u8 {
    if (json.text.len < 2 or json.text[0] != opener) return error.WrongType;
    return json.text[1 .. json.text.len - 1];
}

fn is(json: Json, word: []const u8) bool {
    return std.mem.eql(u8, json.text, word);
}
