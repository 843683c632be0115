/** Raises a browser notification when calls start to wait. It leaves their arguments out, as a locked screen shows it. */

import { byId, scrollToSection } from "./dom.js";
import { spell } from "./text.js";

/** @typedef {import("./card.js").Approval} Approval */

const MAX_CHARACTERS = 200;

const button = byId("notify");
/** The requests that were waiting at the last look. @type {Set<string> | undefined} */
let known;
/** @type {{notification: Notification, ids: string[]} | undefined} */
let shown;
let isRefused = false;

button.addEventListener("click", () => Notification.requestPermission().then(showPermission));

/** @param {Approval[]} waiting */
export function notify(waiting) {
  showPermission();
  // Those that wait when the page opens are in front of the person already.
  const fresh = waiting.filter(({ id, barred }) => known && !known.has(id) && !barred);
  known = new Set(waiting.map(({ id }) => id));
  if (!shown?.ids.some((id) => known?.has(id))) close();
  const first = fresh.find(({ dangerous }) => dangerous) ?? fresh[0];
  if (!first || permission() !== "granted") return;
  close();
  try {
    shown = { notification: raise(first, waiting.length - 1), ids: [...known] };
  } catch {
    isRefused = true;
  }
}

/** Browsers on Android grant the permission, and then refuse this. @param {Approval} approval @param {number} others */
function raise({ tool, kind, reason, dangerous }, others) {
  const what = kind === "resource" ? "A resource" : spell(tool.slice(0, MAX_CHARACTERS));
  const title = `${dangerous ? "Dangerous: " : ""}${what} needs approval`;
  const body = spell(reason.slice(0, MAX_CHARACTERS)) + (others ? `\n${others} more waiting` : "");
  const notification = new Notification(title, { body, icon: "/icon.svg" });
  notification.addEventListener("click", () => {
    focus();
    scrollToSection(byId("approvals"));
  });
  return notification;
}

function close() {
  shown?.notification.close();
  shown = undefined;
}

/** Browsers offer notifications only on HTTPS and on loopback, and some not at all. */
function permission() {
  return isSecureContext && "Notification" in window ? Notification.permission : "unavailable";
}

function showPermission() {
  button.hidden = permission() !== "default";
  byId("notify-blocked").hidden = permission() !== "denied" && !isRefused;
}
