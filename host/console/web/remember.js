/** The choice, on a card, to make an approval a standing one. It offers only what the console would accept. */

import { fill, h } from "./dom.js";
import { span } from "./format.js";
import { reveal } from "./text.js";

export class Remember {
  term = document.createElement("select");
  /** Says what the choice covers. It is hidden while the approval is for one call. */
  scope;
  #widen = Object.assign(document.createElement("input"), { type: "checkbox" });
  #effect = h("p.dim");

  /** @param {import("./card.js").Approval} approval */
  constructor(approval) {
    const { terms, may_widen, kind } = approval;
    this.term.ariaLabel = "How long to approve for";
    this.term.hidden = !terms.length;
    this.term.append(new Option("Just once", ""), ...terms.map((term) => new Option(name(term), term)));
    const widen = may_widen && kind !== "resource" && h("label", this.#widen, "With any arguments");
    this.scope = h("div.scope", this.#effect, widen);
    for (const field of [this.term, this.#widen]) field.addEventListener("input", () => this.#show(approval));
    this.#show(approval);
  }

  /** The body of the request that approves. */
  choice() {
    return this.term.value ? { for: this.term.value, any_arguments: this.#widen.checked } : {};
  }

  /** @param {import("./card.js").Approval} approval */
  #show({ caller }) {
    this.scope.hidden = !this.term.value;
    const which = this.#widen.checked ? "whatever its arguments" : "with the same arguments";
    fill(this.#effect, "When ", reveal(caller), ` makes this call again, ${which}, nobody will be asked.`);
  }
}

/** @param {string} term `session`, `always`, or seconds such as `3600s` */
function name(term) {
  if (term === "session") return "For this session";
  return term === "always" ? "Always" : `For ${span(1000 * Number.parseInt(term, 10))}`;
}
