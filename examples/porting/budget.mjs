// The port that docs/porting.md tests. It has one mistake on purpose, which that page finds.
export class Budget {
  slots = new Set();
  refused = [];
  #armed = true;
  #depth = 0;
  #queue = new Map();

  constructor(mode, cap, emit) {
    Object.assign(this, { mode, cap, emit });
  }

  tryReserve(name) {
    if (this.slots.has(name)) return "already_held";
    if (this.mode === "off" || this.cap === null) return "reserved";
    if (this.mode === "enforce" && this.slots.size >= this.cap) return "refused";
    this.slots.add(name);
    if (this.#armed && 4 * this.slots.size >= 3 * this.cap) {
      this.#armed = false;
      this.#emit({ kind: "budget_warning", thresholdRatio: 0.75 });
    }
    return "reserved";
  }

  release(name) {
    if (!this.slots.delete(name)) return false;
    if (8 * this.slots.size <= 3 * this.cap) this.#armed = true;
    return true;
  }

  recordRefusal(name, transport) {
    if (this.mode !== "enforce" || this.cap === null) return;
    this.#queue.set(name, { name, transport, reason: "budget_exhausted" });
    this.#flush();
  }

  beginBulkPass() {
    if (this.#depth++ === 0) this.refused = [];
  }

  endBulkPass() {
    if (this.#depth > 0) this.#depth--;
    this.#flush();
  }

  #flush() {
    if (this.#depth > 0 || this.#queue.size === 0) return;
    const refusedServers = [...this.#queue.values()];
    this.refused = [...this.#queue.keys()];
    this.#queue.clear();
    this.#emit({ kind: "refused_batch", refusedServers });
  }

  #emit(event) {
    const count = this.slots.size;
    this.emit({ ...event, liveCount: count, reservedCount: count, budget: this.cap, mode: this.mode });
  }
}
