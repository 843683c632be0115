//! Callgate's Zig SDK.

const hooks = @import("hooks.zig");

pub const Call = @import("Call.zig");
pub const Json = @import("Json.zig");
pub const Verdict = @import("Verdict.zig");

/// Exports the hooks of a plugin, usually `@This()`. Call it in a `comptime` block.
///
/// The plugin has these public declarations, of which `configure` and `inspect` are optional:
///
///     const about: About
///     const Settings: a struct
///     fn configure(Allocator, *Settings) ?[]const u8    null, or why the policy is refused
///     fn evaluate(Call, Settings) !Verdict
///     fn inspect(Call, Settings) !Verdict
pub const register = hooks.register;

/// Declare it as `pub const panic` in the root file, so that a panic's message reaches the log.
pub const panic = hooks.panic;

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
};

pub const Grant = enum { state, limits, rewrite_arguments, rewrite_result };
