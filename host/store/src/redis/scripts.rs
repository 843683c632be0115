//! The Lua scripts, each joined to the parts that it shares with others.

use std::sync::LazyLock;

use redis::Script;

macro_rules! scripts {
    ($shebang:literal; $($name:ident = $($part:literal)+;)*) => {$(
        pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            let parts = [$shebang, include_str!("lua/prelude.lua"), $(include_str!(concat!("lua/", $part, ".lua"))),+];
            Script::new(&parts.join("\n"))
        });
    )*};
}

// These scripts write. A Redis that is read-only or out of memory refuses them before they start.
scripts! {
    "#!lua";
    TAKE = "counters" "states" "take";
    REFUND = "counters" "refund";
    SET_STATE = "states" "set_state";
    FORGET = "counters" "states" "forget";
    APPEND_AUDIT = "append_audit";
    RENAME_COUNTERS = "counters" "rename_counters";
    DROP_EXPIRED = "states" "drop_expired";
}

// These scripts only read, so they may run when Redis is out of memory. The `no-writes` flag is not used, because
// it would also let a stale replica answer.
scripts! {
    "#!lua flags=allow-oom";
    STATE = "states" "state";
    KEYS = "states" "keys";
    GAUGES = "counters" "gauges";
    PREFIXES = "counters" "states" "prefixes";
    READ_AUDIT = "read_audit";
    COUNTER_KEYS = "counters" "counter_keys";
}
