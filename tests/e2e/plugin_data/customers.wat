;; Allows a call if its argument `customer` is one of the strings in the settings. The benchmarks use it too.
;;
;; `configure` puts a 64-bit hash of each string into a table, so a call reads one or two slots whatever their number.
(module
  (import "callgate_v1" "read_input" (func $read (param i32)))
  (import "callgate_v1" "write_output" (func $write (param i32 i32)))
  ;; The first page has the constants and a call's input. The settings follow it, and then the table.
  (memory (export "memory") 1)
  (data (i32.const 0) "{\"decision\":\"allow\"}")
  (data (i32.const 32) "{\"decision\":\"deny\"}")
  (data (i32.const 64) "{}")
  (data (i32.const 72) "tomer\":\"")
  (global $table (mut i32) (i32.const 0))
  (global $slots (mut i32) (i32.const 0))
  (global $cursor (mut i32) (i32.const 0))

  (func $next_byte (result i32)
    (i32.load8_u (global.get $cursor))
    (global.set $cursor (i32.add (global.get $cursor) (i32.const 1))))

  ;; Returns the FNV-1a hash of the bytes up to the next quotation mark, and moves past that.
  (func $hash_string (result i64) (local $hash i64) (local $byte i32)
    (local.set $hash (i64.const 0xcbf29ce484222325))
    (loop $again
      (if (i32.ne (local.tee $byte (call $next_byte)) (i32.const 34)) (then
        (local.set $hash
          (i64.mul (i64.xor (local.get $hash) (i64.extend_i32_u (local.get $byte))) (i64.const 0x100000001b3)))
        (br $again))))
    (local.get $hash))

  ;; Returns the address of the slot that has this hash, or else of the empty one where it belongs.
  (func $slot (param $hash i64) (result i32) (local $index i32) (local $address i32)
    (local.set $index (i32.wrap_i64 (local.get $hash)))
    (loop $again
      (local.set $index (i32.rem_u (i32.add (local.get $index) (i32.const 1)) (global.get $slots)))
      (local.set $address (i32.add (global.get $table) (i32.shl (local.get $index) (i32.const 3))))
      (br_if $again (i32.and
        (i64.ne (i64.load (local.get $address)) (i64.const 0))
        (i64.ne (i64.load (local.get $address)) (local.get $hash)))))
    (local.get $address))

  ;; The table has a slot for each byte of the settings, so it is about as large as an SDK's parsed copy of them.
  (func (export "configure") (param $length i32) (local $hash i64)
    (global.set $slots (local.get $length))
    (global.set $table (i32.add (i32.const 65536) (local.get $length)))
    (drop (memory.grow (i32.add (i32.shr_u (i32.mul (local.get $length) (i32.const 9)) (i32.const 16)) (i32.const 1))))
    (global.set $cursor (i32.const 65536))
    (call $read (global.get $cursor))
    (loop $again
      (if (i32.eq (call $next_byte) (i32.const 34)) (then
        (local.set $hash (call $hash_string))
        (i64.store (call $slot (local.get $hash)) (local.get $hash))))
      (br_if $again (i32.lt_u (global.get $cursor) (global.get $table))))
    (call $write (i32.const 64) (i32.const 2)))

  (func (export "evaluate") (param i32)
    (global.set $cursor (i32.const 128))
    (call $read (global.get $cursor))
    (loop $again
      (drop (call $next_byte))
      (br_if $again (i64.ne (i64.load (global.get $cursor)) (i64.load (i32.const 72)))))
    (global.set $cursor (i32.add (global.get $cursor) (i32.const 8)))
    (if (i64.eqz (i64.load (call $slot (call $hash_string))))
      (then (call $write (i32.const 32) (i32.const 19)))
      (else (call $write (i32.const 0) (i32.const 20))))))
