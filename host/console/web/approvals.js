/**
 * The requests that wait for a person. A card is built once and never redrawn, new ones go last, and
 * a closed one keeps its place while it is in use. So a click lands on the request that was read.
 */

import { get, messageOf, post } from "./api.js";
import { byId, facts, h, kindLabel, setText } from "./dom.js";
import { clock, span } from "./format.js";
import { pretty, reveal } from "./text.js";

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} kind
 * @property {string} tool the name or URI, whatever the kind
 * @property {string} arguments_text
 * @property {{rule?: string, plugin?: string, reason: string}[]} objections
 * @property {string} server
 * @property {string} server_details
 * @property {string} caller
 * @property {number} created_ms
 * @property {number} expires_ms
 * @property {string | null} barred
 */

/** A card that has just appeared or moved takes no answer for this long. */
const SETTLE_MS = 700;
const LINGER_MS = 4000;
const MAX_CARDS = 100;

/** @type {Map<string, Card>} */
const cards = new Map();
const list = byId("requests");

// Whatever moves a card also changes the height of the banners or of the list.
const moves = new ResizeObserver(() => {
  for (const card of cards.values()) card.settleIfMoved();
});
moves.observe(byId("top"));
moves.observe(list);

export async function refreshApprovals() {
  /** @type {{now_ms: number, approvals: Approval[]}} */
  const { now_ms, approvals } = await get("approvals");
  const pending = new Set(approvals.map(({ id }) => id));
  for (const [id, card] of cards) {
    if (pending.has(id)) continue;
    card.lapse();
    if (card.isSpent() && !list.matches(":hover")) card.remove();
  }
  for (const approval of approvals) {
    if (!cards.has(approval.id) && cards.size < MAX_CARDS) {
      const card = new Card(approval);
      cards.set(approval.id, card);
      list.append(card.element);
    }
    cards.get(approval.id)?.countDown(approval.expires_ms - now_ms);
  }
  for (const card of cards.values()) card.settleIfMoved();
  byId("no-requests").hidden = cards.size > 0;
  const cut = pending.size > MAX_CARDS ? `, the oldest ${MAX_CARDS} shown` : "";
  setText(byId("waiting"), pending.size ? `${pending.size} waiting${cut}` : "");
  document.title = pending.size ? `(${pending.size}) Callgate` : "Callgate";
}

class Card {
  #id;
  #left = h("span.left");
  #error = h("p.error");
  #verdict = h("span.badge");
  #reason = document.createElement("input");
  #approve = h("button.primary", "Approve");
  #refuse = h("button.danger", "Refuse");
  #dismiss = h("button.plain", "Dismiss");
  #actions = h("div.actions");
  #top = Number.NaN;
  #settling = 0;
  #sending = false;
  #closedAt = 0;

  /** @param {Approval} approval */
  constructor(approval) {
    const { id, kind, tool, caller, server, barred } = approval;
    this.#id = id;
    const json = pretty(approval.arguments_text);
    const objections = approval.objections.map(({ rule, plugin, reason }) =>
      h("li", h("span", reveal(reason)), h("small.dim", reveal(plugin ?? rule ?? ""))),
    );
    const title = h("h3", reveal(tool));
    this.element = h(
      "article.card.request",
      h("header", kindLabel(kind), title, this.#verdict, this.#left, this.#dismiss),
      h(
        "div.about",
        h("ul.objections", ...objections),
        facts({
          Caller: caller,
          Server: `${server} ${approval.server_details}`.trim(),
          Asked: clock(approval.created_ms),
          Request: id,
        }),
      ),
      h(
        "div.what",
        kind !== "resource" && json,
        (title.querySelector("mark") || json.querySelector("mark")) &&
          h(
            "p.caution",
            "The marked characters are hidden or not ASCII. They may not be what they look like.",
          ),
        barred ? h("p.dim", `You cannot answer: ${barred}.`) : this.#actions,
        this.#error,
      ),
    );
    this.element.tabIndex = -1;
    this.#error.role = "alert";
    this.#verdict.role = "status";
    this.#dismiss.hidden = true;
    Object.assign(this.#reason, { placeholder: "Reason, if you refuse", maxLength: 2000 });
    this.#reason.ariaLabel = "Reason for refusing, which the agent is told";
    this.#actions.append(this.#reason, this.#refuse, this.#approve);
    this.#approve.addEventListener("click", () => this.#answer("approve"));
    this.#refuse.addEventListener("click", () => this.#answer("deny"));
    this.#reason.addEventListener("keydown", ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing && this.#reason.value.trim()) this.#answer("deny");
    });
    this.#dismiss.addEventListener("click", () => {
      byId("approvals").focus({ preventScroll: true });
      this.remove();
    });
  }

  /** @param {number} ms */
  countDown(ms) {
    setText(this.#left, `${span(ms)} left`);
    this.#left.classList.toggle("error", ms < 60_000);
  }

  settleIfMoved() {
    const top = this.#actions.offsetTop;
    if (top === this.#top) return;
    this.#top = top;
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#settling = 0;
      this.#showReadiness();
    }, SETTLE_MS);
    this.#showReadiness();
  }

  /** It is gone from the store: answered elsewhere, withdrawn or expired. */
  lapse() {
    if (!this.#closedAt && !this.#sending) this.#close("No longer waiting", "quiet");
  }

  isSpent() {
    const inUse = this.element.matches(":focus-visible, :has(:focus-visible)");
    return this.#closedAt > 0 && Date.now() - this.#closedAt > LINGER_MS && !inUse && !this.#hasDraft();
  }

  remove() {
    cards.delete(this.#id);
    this.element.remove();
  }

  #hasDraft() {
    return this.#reason.value !== "" && !this.#reason.readOnly;
  }

  #isReady() {
    return !this.#settling && !this.#sending && !this.#closedAt;
  }

  /** Not `disabled`, which would drop the focus. */
  #showReadiness() {
    for (const button of [this.#approve, this.#refuse]) button.ariaDisabled = String(!this.#isReady());
  }

  /** @param {"approve" | "deny"} answer */
  async #answer(answer) {
    if (!this.#isReady()) return;
    this.#sending = true;
    this.#showReadiness();
    setText(this.#error, "");
    const reason = this.#reason.value.trim();
    try {
      await post(
        `approvals/${encodeURIComponent(this.#id)}/${answer}`,
        answer === "deny" && reason ? { reason } : {},
      );
      this.#reason.readOnly = true;
      this.#close(answer === "deny" ? "Refused" : "Approved", answer === "deny" ? "bad" : "good");
    } catch (error) {
      setText(this.#error, messageOf(error));
    }
    this.#sending = false;
    this.#showReadiness();
  }

  /** @param {string} verdict @param {string} tone */
  #close(verdict, tone) {
    this.#closedAt = Date.now();
    this.#verdict.classList.add(tone);
    setText(this.#verdict, verdict);
    this.#left.hidden = true;
    this.#dismiss.hidden = false;
    this.element.classList.add("closed");
    this.#showReadiness();
  }
}
