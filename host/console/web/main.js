/** Signs in, builds the navigation, and keeps every section fresh. */

import { refreshActivity } from "./activity.js";
import { forgetToken, get, hasToken, keepToken, messageOf, Refusal } from "./api.js";
import { refreshApprovals } from "./approvals.js";
import { refreshCalls } from "./calls.js";
import { byId, h, setText } from "./dom.js";
import { refreshServers } from "./servers.js";
import { refreshStatus } from "./status.js";
import { reveal } from "./text.js";

/** Each section's refresh, and the pause after it in milliseconds. @type {[() => Promise<void>, number][]} */
const POLLS = [
  [refreshApprovals, 1000],
  [refreshStatus, 2000],
  [refreshActivity, 3000],
  [refreshCalls, 1500],
  [refreshServers, 5000],
];
/** @type {Map<() => Promise<void>, string>} */
const troubles = new Map();

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  keepToken(field.value.trim());
  field.value = "";
  start();
});
byId("sign-out").addEventListener("click", signOut);
addEventListener("hashchange", () => takeTokenFromAddress() && location.reload());
takeTokenFromAddress();
start();

async function start() {
  if (!hasToken()) return askForToken("");
  try {
    /** @type {{id: string, admin: boolean}} */
    const me = await get("me");
    byId("me").replaceChildren(reveal(me.id), me.admin && me.id !== "admin" ? " (admin)" : "");
    byId("servers").hidden = !me.admin;
  } catch (error) {
    return askForToken(messageOf(error));
  }
  if (!byId("console").hidden) return;
  byId("sign-in").hidden = true;
  for (const id of ["console", "nav", "account"]) byId(id).hidden = false;
  const sections = [...byId("console").querySelectorAll("section")].filter((section) => !section.hidden);
  byId("nav").replaceChildren(...sections.map(navButton));
  for (const [refresh, pause] of POLLS) poll(refresh, pause);
}

/** @param {string} problem */
function askForToken(problem) {
  byId("sign-in").hidden = false;
  setText(byId("sign-in-error"), problem);
  byId("token").focus();
}

function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  keepToken(token);
  history.replaceState(null, "", location.pathname);
  return true;
}

/** The reload leaves none of the data in the page. */
function signOut() {
  forgetToken();
  location.reload();
}

/** @param {HTMLElement} section */
function navButton(section) {
  const button = h("button.plain", section.dataset.nav);
  button.addEventListener("click", () => {
    scrollTo(0, scrollY + section.getBoundingClientRect().top - byId("top").offsetHeight - 16);
    section.focus({ preventScroll: true });
  });
  return button;
}

/** @param {() => Promise<void>} refresh @param {number} pause */
async function poll(refresh, pause) {
  for (let first = true; ; first = false) {
    try {
      // A tab in the background still counts the approvals, for its title.
      if (first || !document.hidden || refresh === refreshApprovals) await refresh();
      troubles.delete(refresh);
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) return signOut();
      troubles.set(refresh, messageOf(error));
    }
    const [trouble] = troubles.values();
    setText(byId("trouble"), trouble ? `This page may be out of date: ${trouble}` : "");
    await new Promise((wake) => setTimeout(wake, pause));
  }
}
