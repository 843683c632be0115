/** The newest calls, with search, filters and paging, and why each was decided so. */

import { get } from "./api.js";
import { byId, facts, fill, h, kindLabel, setText } from "./dom.js";
import { clock, duration } from "./format.js";
import { pretty, reveal } from "./text.js";

/**
 * @typedef {{rule?: string, plugin?: string, reason?: string, decision: string}} Verdict
 * @typedef {{plugin?: string, reason?: string, monitored?: Verdict[], meta?: object}} Notes
 * @typedef {Notes & {outcome: string, duration_us: number}} Outcome
 * @typedef {"code" | "caller" | "server" | "session" | "policy" | "approval_id" | "approved_by" | "arguments_sha256"} Detail
 * @typedef {{tool?: string, kind?: string, name?: string, method?: string}} Item a tool, or else a kind and name
 * @typedef {{writer: string, seq: number, time: string, call_id: string, truncated?: boolean}} Header
 * @typedef {Header & Item & Verdict & Notes & Partial<Record<Detail, string>> & {arguments?: unknown, outcome?: Outcome}} Call
 */

const PAGE = 25;
const TYPING_MS = 200;
/** @type {Record<string, [name: string, tone: string]>} */
const DECISIONS = { allow: ["Allowed", "good"], deny: ["Denied", "bad"], require_approval: ["Held", "wary"] };
/** @type {Record<string, string>} */
const OUTCOMES = {
  ok: "The server answered",
  tool_error: "The tool reported an error",
  error: "The server gave an error",
  blocked: "It ran, and its result was withheld",
  lost: "No reply came; it may have run",
  not_sent: "It never reached the server",
  cancelled: "The client cancelled it",
};

const list = byId("rows");
const filters = /** @type {HTMLFormElement} */ (byId("filters"));
/** @type {Map<string, HTMLElement>} */
let rows = new Map();
/** The cursors that led to this page. @type {string[]} */
let cursors = [];
/** @type {string | null} */
let next = null;
/** The query whose answer is on the page. @type {string | null} */
let shown = null;
let typing = 0;

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", () => {
  cursors = [];
  next = null;
  clearTimeout(typing);
  typing = setTimeout(reload, TYPING_MS);
});
byId("older").addEventListener("click", () => {
  if (next) cursors.push(next);
  next = null;
  reload();
});
byId("newer").addEventListener("click", () => {
  cursors.pop();
  next = null;
  shown = null;
  reload();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  byId("search").focus();
});

export async function refreshCalls() {
  const asked = query();
  if (asked === shown && isPaused()) return;
  /** @type {{calls: Call[], next: string | null}} */
  const page = await get(`calls?${asked}`);
  if (asked !== query() || (asked === shown && isPaused())) return;
  [shown, next] = [asked, page.next];
  draw(page.calls);
  isPaused();
  byId("newer").ariaDisabled = String(!cursors.length);
  byId("older").ariaDisabled = String(!next);
  byId("pager").hidden = !cursors.length && !next;
  byId("no-calls").hidden = page.calls.length > 0;
  const none =
    asked === `limit=${PAGE}&kind=any`
      ? "No calls yet. They appear here as agents make them."
      : "No call matches.";
  setText(byId("no-calls"), next ? "No match so far. Older searches further back." : none);
}

/** The next poll reports a failure. */
function reload() {
  refreshCalls().catch(() => {});
}

function query() {
  const params = new URLSearchParams({ limit: String(PAGE) });
  for (const [name, value] of new FormData(filters)) {
    if (String(value).trim()) params.set(name, String(value).trim());
  }
  const before = cursors.at(-1);
  if (before) params.set("before", before);
  return params.toString();
}

/** The list holds still while it is being read, and says so. */
function isPaused() {
  const reading = list.querySelector("[open], :focus-visible") && "Paused while you read a call";
  const why = cursors.length ? `Page ${cursors.length + 1}` : reading;
  fill(byId("live"), !why && h("i.dot.good"), why || "Live");
  return Boolean(why);
}

/** Rows that stay are not moved, because that would drop their focus. @param {Call[]} calls */
function draw(calls) {
  const old = rows;
  rows = new Map();
  for (const call of calls) {
    const key = `${call.writer} ${call.seq} ${call.outcome?.outcome}`;
    rows.set(key, old.get(key) ?? row(call));
  }
  for (const [key, element] of old) if (!rows.has(key)) element.remove();
  for (const [i, element] of [...rows.values()].entries()) {
    if (list.children[i] !== element) list.insertBefore(element, list.children[i] ?? null);
  }
}

/** @param {Call} call */
function row(call) {
  const [name, tone] = DECISIONS[call.decision] ?? [call.decision, "quiet"];
  const element = h(
    "details.call",
    h(
      "summary",
      h("time.dim", clock(call.time)),
      h(`span.badge.${tone}`, name),
      h("span.item", kindLabel(call.kind), h("code.tool", reveal(call.tool ?? call.name ?? ""))),
      h("span.caller.dim", reveal(call.caller ?? "")),
      h("span.gist", reveal(gist(call))),
      h("span.took.dim", call.outcome && duration(call.outcome.duration_us)),
    ),
  );
  element.addEventListener("toggle", () => element.append(why(call)), { once: true });
  element.addEventListener("toggle", isPaused);
  return element;
}

/** @param {Call} call */
function gist(call) {
  const notes = [
    call.approved_by ? `Approved by ${call.approved_by}` : call.reason,
    call.outcome?.outcome !== "ok" && ending(call),
    ...monitored(call),
  ];
  return notes.filter(Boolean).join("; ");
}

/** @param {Call} call */
function why(call) {
  const meta = { ...call.meta, ...call.outcome?.meta };
  const kept = call.arguments !== undefined && call.arguments !== null;
  return facts({
    Reason:
      call.reason ??
      (call.decision === "allow" && !call.approved_by && "No enforced rule or plugin objected"),
    Rule: call.rule,
    Plugin: call.plugin,
    Code: call.code,
    "Approved by": call.approved_by,
    Request: call.approval_id,
    Monitored: monitored(call).join("\n"),
    Outcome: ending(call),
    Duration: call.outcome && duration(call.outcome.duration_us),
    Tool: call.tool,
    Resource: call.kind === "resource" && call.name,
    Prompt: call.kind === "prompt" && call.name,
    Method: call.method,
    Arguments:
      call.kind !== "resource" &&
      (kept
        ? pretty(JSON.stringify(call.arguments))
        : "Not kept. The policy's audit.arguments can keep them."),
    "SHA-256": call.arguments_sha256,
    Meta: Object.keys(meta).length > 0 && pretty(JSON.stringify(meta)),
    Caller: call.caller,
    Server: call.server,
    Session: call.session,
    Policy: call.policy,
    Call: call.call_id,
    Time: call.time,
    Note: call.truncated && "Part of this record was too long to keep.",
  });
}

/** @param {Call} call */
function ending({ outcome }) {
  if (!outcome) return undefined;
  return [OUTCOMES[outcome.outcome] ?? outcome.outcome, outcome.plugin, outcome.reason]
    .filter(Boolean)
    .join(": ");
}

/** What rules and plugins in monitor mode would have done. @param {Call} call */
function monitored(call) {
  return [...(call.monitored ?? []), ...(call.outcome?.monitored ?? [])].map((it) => {
    const verb = (DECISIONS[it.decision]?.[0] ?? it.decision).toLowerCase();
    return `${it.rule ?? it.plugin ?? "The policy"} would have ${verb} it${it.reason ? `: ${it.reason}` : ""}`;
  });
}
