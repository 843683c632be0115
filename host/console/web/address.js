/** Keeps the filters in the page's address, so that they survive a reload and can be shared. */

/** @typedef {HTMLInputElement | HTMLSelectElement} Field */

/** Sets each field from the address, and the address from each change. @param {...Field} fields */
export function keepInAddress(...fields) {
  for (const field of fields) {
    const [usual, kept] = [field.value, new URLSearchParams(location.search).get(field.name)];
    const isOffered = !("options" in field) || [...field.options].some(({ value }) => value === kept);
    if (kept !== null && isOffered) field.value = kept;
    field.addEventListener("input", () => {
      const address = new URL(location.href);
      if (field.value === usual) address.searchParams.delete(field.name);
      else address.searchParams.set(field.name, field.value);
      history.replaceState(null, "", address);
    });
  }
}
