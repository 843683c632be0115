//! Callgate's Zig SDK.

const std = @import("std");
const hooks = @import("hooks.zig");
const lookup = @import("lookup.zig");

pub const Call = @import("Call.zig");
pub const Json = @import("Json.zig");
pub const LocalTime = lookup.LocalTime;
pub const Response = lookup.Response;
pub const Verdict = @import("Verdict.zig");

/// Exports the hooks of a plugin, usually `@This()`. Call it in a `comptime` block.
///
/// The plugin has these public declarations, of which `configure` and `inspect` are optional:
///
///     const about: About                                or `var`, if `configure` changes it
///     const Settings: a struct
///     fn configure(Allocator, *Settings) ?[]const u8    null, or why the policy is refused
///     fn evaluate(Call, Settings) !Verdict
///     fn inspect(Call, Settings) !Verdict
pub const register = hooks.register;

/// Declare it as `pub const panic` in the root file, so that a panic's message reaches the log.
pub const panic = hooks.panic;

/// Panics with the file and line of `@src()`. A plain `@panic` has none, since WebAssembly hides the stack.
pub fn panicAt(source: std.lang.SourceLocation, comptime template: []const u8, values: anytype) noreturn {
    std.debug.panic("{s}:{d}: " ++ template, .{ source.file, source.line } ++ values);
}

/// Makes `std.log` write to Callgate's log, as the root file's `pub const std_options`.
pub const std_options = hooks.std_options;

/// What a plugin says about itself.
pub const About = struct {
    name: []const u8,
    version: []const u8,
    description: ?[]const u8 = null,
    /// The grants without which the plugin must not load.
    needs: []const Grant = &.{},
    settings_schema: ?Json = null,
    /// The kinds of call that the hooks receive.
    judges: []const Call.Kind = &.{.tool},
    /// The default for `state.per` in the plugin's policy entry.
    state_per: ?enum { session, caller } = null,
    /// What that entry must cover.
    must_see: ?MustSee = null,
};

/// Tool names and resource URIs. A policy that keeps one of them from the plugin is refused.
pub const MustSee = struct {
    tools: []const []const u8 = &.{},
    resources: []const []const u8 = &.{},
};

pub const Grant = enum { state, limits, rewrite_arguments, rewrite_result, real_paths };
