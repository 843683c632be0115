// Turns the places in a stack trace from the bundle's into the author's.

/**
 * For each line of the bundle, the columns at which a new source line starts.
 * @typedef {{files: string[], lines: [column: number, file: number, line: number][][]}} Places
 */

const FRAME = /^(.*?)@.*component\.js:(\d+):(\d+)$/;

/**
 * Logs an error's frames, without those of the SDK.
 * @type {(error: unknown) => void}
 */
export function logFrames(error) {
  if (!(error instanceof Error) || !error.stack) return;
  // bundle.config.js defines this. It is text, so that only a call that fails has to parse it.
  /** @type {Places} */
  const { files, lines } = JSON.parse(Reflect.get(globalThis, "callgatePlaces"));
  for (const frame of error.stack.split("\n")) {
    const [, name, line, column] = FRAME.exec(frame) ?? [];
    const starts = lines[Number(line) - 1] ?? [];
    const place = starts.findLast(([start]) => start < Number(column)) ?? starts[0];
    const file = place && files[place[1]];
    if (file && !file.startsWith("callgate/"))
      console.error(`at ${name || "<anonymous>"} (${file}:${place[2]})`);
  }
}
