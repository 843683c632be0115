;; Takes any settings and allows every call. The tests swap it with path-guard.
(module
  (import "callgate_v1" "write_output" (func $write (param i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{}")
  (data (i32.const 8) "{\"decision\":\"allow\"}")
  (func (export "configure") (param i32) (call $write (i32.const 0) (i32.const 2)))
  (func (export "evaluate") (param i32) (call $write (i32.const 8) (i32.const 20))))
