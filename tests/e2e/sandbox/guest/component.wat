(component
  ;; IMPORTS
  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $own (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $own))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "output-stream" (type $own (sub resource)))
    (export "error" (type $cause (eq $error)))
    (type $cases (variant (case "last-operation-failed" (own $cause)) (case "closed")))
    (export "stream-error" (type $failure (eq $cases)))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $own)) (param "contents" (list u8)) (result (result (error $failure)))))))
  (alias export $streams "output-stream" (type $stream))
  (import "wasi:cli/stderr@0.2.0" (instance $stderr
    (export "output-stream" (type $own (eq $stream)))
    (export "get-stderr" (func (result (own $own))))))
  (import "wasi:cli/environment@0.2.0" (instance $environment
    (export "get-environment" (func (result (list (tuple string string)))))
    (export "get-arguments" (func (result (list string))))))
  (import "wasi:cli/exit@0.2.0" (instance $exit (export "exit" (func (param "status" (result))))))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $timer
    (export "pollable" (type $own (eq $pollable)))
    (export "subscribe-duration" (func (param "when" u64) (result (own $own))))))
  (import "wasi:clocks/wall-clock@0.2.0" (instance $clock
    (type $fields (record (field "seconds" u64) (field "nanoseconds" u32)))
    (export "datetime" (type $datetime (eq $fields)))
    (export "now" (func (result $datetime)))))
  (import "wasi:random/random@0.2.0" (instance $random (export "get-random-u64" (func (result u64)))))
  (import "wasi:filesystem/types@0.2.0" (instance $files (export "descriptor" (type (sub resource)))))
  (alias export $files "descriptor" (type $descriptor))
  (import "wasi:filesystem/preopens@0.2.0" (instance $preopens
    (export "descriptor" (type $own (eq $descriptor)))
    (export "get-directories" (func (result (list (tuple (own $own) string)))))))
  (import "wasi:sockets/network@0.2.0" (instance $networks (export "network" (type (sub resource)))))
  (alias export $networks "network" (type $network))
  (import "wasi:sockets/instance-network@0.2.0" (instance $sockets
    (export "network" (type $own (eq $network)))
    (export "instance-network" (func (result (own $own))))))

  (core module $Heap
    (memory (export "memory") 32)
    (global $free (mut i32) (i32.const 0x100000))
    (func (export "realloc") (param i32 i32 i32 i32) (result i32)
      (global.get $free)
      (global.set $free (i32.and (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))) (i32.const -8)))))
  (core instance $heap (instantiate $Heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))

  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
  (core func $stderr (canon lower (func $stderr "get-stderr")))
  (core func $environ (canon lower (func $environment "get-environment") (memory $memory) (realloc $realloc)))
  (core func $args (canon lower (func $environment "get-arguments") (memory $memory) (realloc $realloc)))
  (core func $exit (canon lower (func $exit "exit")))
  (core func $timer (canon lower (func $timer "subscribe-duration")))
  (core func $now (canon lower (func $clock "now") (memory $memory)))
  (core func $random (canon lower (func $random "get-random-u64")))
  (core func $folders (canon lower (func $preopens "get-directories") (memory $memory) (realloc $realloc)))
  (core func $network (canon lower (func $sockets "instance-network")))

  (core module $Main
    (import "heap" "memory" (memory 32))
    (import "wasi" "block" (func $block (param i32)))
    (import "wasi" "write" (func $write (param i32 i32 i32 i32)))
    (import "wasi" "stderr" (func $stderr (result i32)))
    (import "wasi" "environ" (func $environ (param i32)))
    (import "wasi" "args" (func $args (param i32)))
    (import "wasi" "exit" (func $exit (param i32)))
    (import "wasi" "timer" (func $timer (param i64) (result i32)))
    (import "wasi" "now" (func $now (param i32)))
    (import "wasi" "random" (func $random (result i64)))
    (import "wasi" "folders" (func $folders (param i32)))
    (import "wasi" "network" (func $network (result i32)))

    (func $begin (param i32 i32)
      (global.set $input (local.get 0))
      (global.set $length (local.get 1)))
    (func $finish (result i32)
      (i32.store (i32.const 8) (i32.const 0x40000))
      (i32.store (i32.const 12) (i32.sub (global.get $end) (i32.const 0x40000)))
      (global.set $end (i32.const 0x40000))
      (i32.const 8))

    (global $stream (mut i32) (i32.const -1))
    (func $print (param i32 i32)
      (if (i32.lt_s (global.get $stream) (i32.const 0)) (then (global.set $stream (call $stderr))))
      (call $write (global.get $stream) (local.get 0) (local.get 1) (i32.const 16)))
    (func $files (result i64) (call $folders (i32.const 16)) (i64.load32_u (i32.const 20)))
    (func $socket (drop (call $network)))
    (func $variables (result i64) (call $environ (i32.const 16)) (i64.load32_u (i32.const 20)))
    (func $arguments (result i64) (call $args (i32.const 16)) (i64.load32_u (i32.const 20)))
    (func $sleep (param $nanoseconds i64) (call $block (call $timer (local.get $nanoseconds))))
    (func $now_ms (result i64)
      (call $now (i32.const 16))
      (i64.add
        (i64.mul (i64.load (i32.const 16)) (i64.const 1000))
        (i64.div_u (i64.load32_u (i32.const 24)) (i64.const 1000000))))
    ;; ITEMS
  )
  (core instance $main (instantiate $Main
    (with "heap" (instance $heap))
    (with "wasi" (instance
      (export "block" (func $block)) (export "write" (func $write)) (export "stderr" (func $stderr))
      (export "environ" (func $environ)) (export "args" (func $args)) (export "exit" (func $exit))
      (export "timer" (func $timer)) (export "now" (func $now)) (export "random" (func $random))
      (export "folders" (func $folders)) (export "network" (func $network))))))
  ;; EXPORTS
)
