//! Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.
//! Four tools show data and lookups.

const std = @import("std");
const callgate = @import("callgate/callgate.zig");

pub const about: callgate.About = .{
    .name = "spend-cap",
    .version = "1.0.0",
    .needs = &.{ .state, .real_paths },
    .judges = &.{ .tool, .resource, .prompt },
};

pub const Settings = struct {
    cap: i64,
    customers: []const struct { id: []const u8 } = &.{},
};

var known_customers: std.StringHashMapUnmanaged(void) = .empty;

const Ledger = struct { spent: u64 = 0 };

const Definition = struct { annotations: struct { destructiveHint: bool } };

pub fn configure(allocator: std.mem.Allocator, settings: *Settings) ?[]const u8 {
    for (settings.customers) |row| known_customers.put(allocator, row.id, {}) catch return "out of memory";
    return null;
}

pub fn evaluate(call: callgate.Call, settings: Settings) !callgate.Verdict {
    if (isPrivate(call)) return .deny(try call.print("{s} is private", .{call.name}));
    if (call.kind != .tool) return .allow;
    if (isDestructive(call)) return .deny(try call.print("{s} is destructive", .{call.name}));
    if (std.mem.eql(u8, call.tool, "crash")) callgate.panicAt(@src(), "boom", .{});
    if (std.mem.eql(u8, call.tool, "refund")) return judgeRefund(try text(call, "customer"));
    if (std.mem.eql(u8, call.tool, "export")) return judgeExport(call, try text(call, "customer"));
    if (std.mem.eql(u8, call.tool, "read")) return judgeRead(call, try text(call, "path"));
    if (std.mem.eql(u8, call.tool, "trade")) return judgeTrade(call, try text(call, "zone"));
    return judgeSpending(call, settings);
}

fn judgeRefund(customer: []const u8) callgate.Verdict {
    return if (known_customers.contains(customer)) .allow else .deny("unknown customer");
}

fn judgeExport(call: callgate.Call, customer: []const u8) !callgate.Verdict {
    const response = call.get("billing", try call.print("customers/{s}", .{call.pathSegment(customer)}));
    if (response.status != 200) return .deny(try call.print("billing answered {d}", .{response.status}));
    const account = try response.body.as(struct { plan: []const u8 }, call.allocator);
    const check = call.post("billing", "checks", .{ .plan = account.plan });
    if ((try check.body.as(struct { allowed: bool = false }, call.allocator)).allowed) return .allow;
    return .deny(try call.print("the plan {s} has no exports", .{account.plan}));
}

fn judgeRead(call: callgate.Call, path: []const u8) !callgate.Verdict {
    const real = call.realPath(path) orelse return .deny("the path cannot be resolved");
    return if (std.mem.endsWith(u8, real, "/.env")) .deny(try call.print("{s} is secret", .{real})) else .allow;
}

fn judgeTrade(call: callgate.Call, zone: []const u8) !callgate.Verdict {
    const now = call.localTime(zone);
    if (now.weekday <= 5 and now.hour >= 9 and now.hour < 17) return .allow;
    return .deny(try call.print("closed on day {d} at {d}:{d:0>2}", .{ now.weekday, now.hour, now.minute }));
}

fn judgeSpending(call: callgate.Call, settings: Settings) !callgate.Verdict {
    const argument = call.argument(u64, "amount") catch return .deny("amount must be a whole number");
    const amount = argument orelse return .allow;
    const ledger = try call.state.as(?Ledger, call.allocator) orelse Ledger{};
    const spent = ledger.spent +| amount;
    if (spent > settings.cap) {
        return .deny(try call.print("over the cap of {d} for {s}", .{ settings.cap, call.tool }));
    }
    return .{ .decision = .allow, .state = try callgate.Json.from(call.allocator, Ledger{ .spent = spent }) };
}

fn text(call: callgate.Call, name: []const u8) ![]const u8 {
    return try call.argument([]const u8, name) orelse "";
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
    if (call.result) |result| if (result.contains("CONFIDENTIAL")) return .deny("confidential");
    if (!std.mem.eql(u8, call.tool, "export")) return .allow;
    const path = try call.print("embargoes/{s}", .{call.pathSegment(try text(call, "customer"))});
    return if (call.get("billing", path).status == 404) .allow else .deny("embargoed");
}

pub const panic = callgate.panic;
pub const std_options = callgate.std_options;
comptime {
    callgate.register(@This());
}

test "billing decides an export" {
    var arena: std.heap.ArenaAllocator = .init(std.testing.allocator);
    defer arena.deinit();
    var call: callgate.Call = .{ .allocator = arena.allocator(), .name = "export", .tool = "export" };
    call.found = try .from(call.allocator, .{
        .@"billing/customers/a%20b" = .{ .status = 200, .body = .{ .plan = "pro" } },
        .@"billing/customers/c" = .{ .status = 200, .body = .{ .plan = "free" } },
        .@"billing/checks" = .{ .status = 200, .body = .{ .allowed = false } },
        .@"billing/checks {\"plan\":\"pro\"}" = .{ .status = 200, .body = .{ .allowed = true } },
    });

    call.arguments = try .from(call.allocator, .{ .customer = "a b" });
    try std.testing.expectEqual(.allow, (try evaluate(call, .{ .cap = 0 })).decision);
    call.arguments = try .from(call.allocator, .{ .customer = "c" });
    try std.testing.expectEqual(.deny, (try evaluate(call, .{ .cap = 0 })).decision);
}
