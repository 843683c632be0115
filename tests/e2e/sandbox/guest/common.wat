;; What guests of both kinds share. Memory: scratch space below 1 KiB, then texts, the output from 256 KiB
;; and the input from 1 MiB.
(global $input (mut i32) (i32.const 0x100000))
(global $length (mut i32) (i32.const 0))
(global $end (mut i32) (i32.const 0x40000))

;; Adds to the output.
(func $put (param $at i32) (param $size i32)
  (memory.copy (global.get $end) (local.get $at) (local.get $size))
  (global.set $end (i32.add (global.get $end) (local.get $size))))

(func $put_byte (param i32)
  (i32.store8 (global.get $end) (local.get 0))
  (global.set $end (i32.add (global.get $end) (i32.const 1))))

(func $put_number (param i64)
  (if (i64.ge_u (local.get 0) (i64.const 10))
    (then (call $put_number (i64.div_u (local.get 0) (i64.const 10)))))
  (call $put_byte (i32.add (i32.const 48) (i32.wrap_i64 (i64.rem_u (local.get 0) (i64.const 10))))))

;; Each double quote becomes a single one, so that the input fits in a string.
(func $put_input (local $i i32) (local $byte i32)
  (loop $next
    (local.set $byte (i32.load8_u (i32.add (global.get $input) (local.get $i))))
    (call $put_byte (select (i32.const 39) (local.get $byte) (i32.eq (local.get $byte) (i32.const 34))))
    (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (global.get $length)))))

;; The address just after a text in the input, or 0.
(func $find (param $text i32) (param $size i32) (result i32) (local $start i32) (local $matched i32) (local $at i32)
  (loop $next
    (local.set $at (i32.add (global.get $input) (i32.add (local.get $start) (local.get $matched))))
    (if (i32.eq (local.get $matched) (local.get $size)) (then (return (local.get $at))))
    (if (i32.eq (i32.load8_u (local.get $at)) (i32.load8_u (i32.add (local.get $text) (local.get $matched))))
      (then (local.set $matched (i32.add (local.get $matched) (i32.const 1))))
      (else (local.set $matched (i32.const 0)) (local.set $start (i32.add (local.get $start) (i32.const 1)))))
    (br_if $next (i32.le_u (i32.add (local.get $start) (local.get $size)) (global.get $length))))
  (i32.const 0))

;; The digits at an address, as a number; 0 if there are none.
(func $number (param $at i32) (result i64) (local $sum i64) (local $digit i64)
  (loop $next
    (local.set $digit (i64.sub (i64.load8_u (local.get $at)) (i64.const 48)))
    (if (i64.lt_u (local.get $digit) (i64.const 10)) (then
      (local.set $sum (i64.add (i64.mul (local.get $sum) (i64.const 10)) (local.get $digit)))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br $next))))
  (local.get $sum))
