// A second file, for the stack trace.

export function fail() {
  const reason = "failed in the helper";
  throw new Error(reason); // The inner frame.
}
