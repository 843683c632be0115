// Errors that end a hook even if the hook catches them.

/** @type {Error | undefined} */
let first;
let running = false;

/** @type {(error: Error) => never} */
export function stop(error) {
  if (running) first ??= error;
  throw error;
}

/**
 * Runs a hook. If it was stopped, this throws that error, whatever the hook did afterwards.
 * @type {<T>(hook: () => T) => T}
 */
export function runHook(hook) {
  if (running) return hook();
  running = true;
  try {
    const verdict = hook();
    if (first) throw first;
    return verdict;
  } catch (error) {
    throw first ?? error;
  } finally {
    running = false;
    first = undefined;
  }
}
