/** Refreshes one part of the page over and over, and knows whether that part can be believed. */

import { messageOf } from "./api.js";

/** How late an answer may be before the part counts as out of date. */
const PATIENCE_MS = 4000;

export class Poll {
  /** Why the last refresh failed, if it did. @type {unknown} */
  error = null;
  #refresh;
  #pause;
  #askedAt = 0;
  #endedAt = 0;
  #answeredAt = 0;

  /** @param {() => Promise<void>} refresh @param {number} pause in milliseconds */
  constructor(refresh, pause) {
    this.#refresh = refresh;
    this.#pause = pause;
  }

  /** Refreshes the part if that is due. Returns whether it did. */
  async run() {
    if (this.#askedAt || since(this.#endedAt) < this.#pause) return false;
    this.#askedAt = Date.now();
    try {
      await this.#refresh();
      [this.error, this.#answeredAt] = [null, Date.now()];
    } catch (error) {
      this.error = error;
    }
    [this.#askedAt, this.#endedAt] = [0, Date.now()];
    return true;
  }

  /** It is also stale after the tab or the computer has slept, when nothing has failed. */
  isStale() {
    return this.error !== null || since(this.#answeredAt) > this.#pause + PATIENCE_MS;
  }

  trouble() {
    if (this.error !== null) return messageOf(this.error);
    return this.#askedAt && since(this.#askedAt) > PATIENCE_MS ? "the console is slow to answer." : "";
  }
}

/** A clock that was set back must not stop the refreshes. @param {number} time */
const since = (time) => Math.abs(Date.now() - time);
