/** The running proxies, their failed reloads, and how full the limits are. */

import { get } from "./api.js";
import { byId, facts, fill, h, meter } from "./dom.js";
import { clock, count, span } from "./format.js";
import { reveal } from "./text.js";

/**
 * @typedef {{rule: string, counter: string, used: number, max: number, window_ms: number}} LimitUsage
 * @typedef {object} ProxyStatus
 * @property {number} pid
 * @property {string} version
 * @property {number} started_ms
 * @property {string} policy_file
 * @property {string} policy
 * @property {string[]} plugins
 * @property {string} serves
 * @property {string} prefix
 * @property {string | null} reload_error
 */

export async function refreshStatus() {
  /** @type {{proxies: ProxyStatus[], limits: LimitUsage[]}} */
  const { proxies, limits } = await get("status");
  const [failed, ...more] = proxies.filter((it) => it.reload_error);
  fill(byId("reload-alarm"), failed && alarm(failed, more.length));
  fill(
    byId("limits"),
    ...limits.map(limit),
    !limits.length && h("p.empty", "No rate limit is counting calls."),
  );
  const none = h(
    "p.card.empty",
    h("strong", "No proxy is running on this store."),
    " Start one with ",
    h("code", "callgate -c policy.yaml -- SERVER"),
  );
  fill(byId("running"), ...proxies.map(proxy), !proxies.length && none);
}

/** @param {ProxyStatus} failed @param {number} others */
function alarm({ policy_file, reload_error }, others) {
  return h(
    "div",
    h("strong", "A reload failed. The last good policy is still in force. "),
    reveal(`${policy_file}${others ? `, and ${others} more` : ""}`),
    h("p", reveal(reload_error?.trim().split("\n")[0] ?? "")),
    h("small", "The whole error is under Proxies."),
  );
}

/** @param {LimitUsage} usage */
function limit({ rule, counter, used, max, window_ms }) {
  const share = used / max;
  const tone = share >= 1 ? "bad" : share >= 0.8 ? "wary" : "good";
  const bar = meter(rule, `${count(used)} of ${count(max)} in ${span(window_ms)}`, share, tone);
  bar.append(h("small.dim", reveal(owner(counter))));
  bar.title = counter;
  return bar;
}

/** Whose counter it is. A name of an unknown form is shown as it is. @param {string} counter */
function owner(counter) {
  if (!counter.startsWith("shared/")) return "One session";
  if (counter.includes('],["global"]')) return "All callers";
  return /\],\["caller","((?:[^"\\]|\\.)*)"\]/.exec(counter)?.[1] ?? counter;
}

/** @param {ProxyStatus} it */
function proxy(it) {
  return h(
    "article.card.proxy",
    h(
      "header",
      h("h3", reveal(it.serves)),
      it.reload_error ? h("span.badge.bad", "Reload failed") : h("span.badge.good", "Running"),
    ),
    facts({
      Policy: it.policy_file,
      Version: h("code", it.policy.slice(0, 19)),
      Plugins: it.plugins.join(", ") || "none",
      Prefix: it.prefix,
      Started: clock(it.started_ms),
      Process: `${it.pid}, Callgate ${it.version}`,
    }),
    it.reload_error && h("pre.json.error", reveal(it.reload_error)),
  );
}
