//! The Lua scripts, each joined to the parts that it shares with others.

use std::sync::LazyLock;

use redis::Script;

macro_rules! scripts {
    ($($name:ident = $($part:literal)+;)*) => {$(
        pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!(include_str!("lua/prelude.lua"), $(include_str!(concat!("lua/", $part, ".lua"))),+))
        });
    )*};
}

scripts! {
    TAKE = "counters" "states" "take";
    REFUND = "counters" "refund";
    STATE = "states" "state";
    SET_STATE = "states" "set_state";
    FORGET = "counters" "states" "forget";
    KEYS = "states" "keys";
    GAUGES = "counters" "gauges";
    PREFIXES = "counters" "states" "prefixes";
    APPEND_AUDIT = "append_audit";
    READ_AUDIT = "read_audit";
}
