//! Callgate's imports. Not for direct use.

pub extern "callgate_v1" fn read_input(buffer: [*]u8) void;
pub extern "callgate_v1" fn write_output(text: [*]const u8, length: usize) void;
pub extern "callgate_v1" fn log(level: u32, text: [*]const u8, length: usize) void;
