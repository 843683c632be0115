// Callgate's imports, and the stand-ins that asconfig.json names for what AssemblyScript expects of JavaScript.

import { quote } from "./text";

@external("callgate_v1", "read_input")
declare function readInput(pointer: usize): void;

@external("callgate_v1", "write_output")
declare function writeOutput(pointer: usize, length: i32): void;

@external("callgate_v1", "log")
declare function writeLog(level: i32, pointer: usize, length: i32): void;

@external("wasi_snapshot_preview1", "random_get")
declare function randomGet(pointer: usize, length: i32): i32;

export function read(length: i32): string {
  const bytes = new ArrayBuffer(length);
  readInput(changetype<usize>(bytes));
  return String.UTF8.decode(bytes).trim();
}

export function write(text: string): void {
  const bytes = encode(text);
  writeOutput(changetype<usize>(bytes), bytes.byteLength);
}

/** Stands in for `abort`, which `throw` and failed checks call. Nothing can catch them, so the hook traps. */
export function fail(message: string | null = null, file: string | null = null, line: u32 = 0, column: u32 = 0): void {
  const cause = `${message ? message : "aborted"} (${file ? file : "?"}:${line}:${column})`;
  logger.error(cause);
  write(`{"error":${quote(cause)}}`);
  unreachable();
}

/** Stands in for `seed`. */
export function randomSeed(): f64 {
  const bytes = memory.data(8);
  if (randomGet(bytes, 8) !== 0) throw new Error("the host gave no random bytes");
  return load<f64>(bytes);
}

/** Stands in for `console`. */
export namespace logger {
  export function debug(message: string = ""): void {
    writeLine(0, message);
  }

  export function log(message: string = ""): void {
    writeLine(1, message);
  }

  export function info(message: string = ""): void {
    writeLine(1, message);
  }

  export function warn(message: string = ""): void {
    writeLine(2, message);
  }

  export function error(message: string = ""): void {
    writeLine(3, message);
  }
}

function writeLine(level: i32, message: string): void {
  const bytes = encode(message);
  writeLog(level, changetype<usize>(bytes), bytes.byteLength);
}

function encode(text: string): ArrayBuffer {
  return String.UTF8.encode(text, false, String.UTF8.ErrorMode.REPLACE);
}
