// The detections to review. Items are only appended, so an index always means the same detection.
import { getJson } from "./requests.js";
import { applyPendingChanges } from "./verdict_queue.js";

export class ReviewQueue {
  #searches;
  #pendingLoad = null;

  // `queries` are query strings of the search API, whose results follow `items` in turn.
  constructor({ items, queries }) {
    this.items = items.map(applyPendingChanges);
    this.#searches = queries.map((query) => ({ query, cursor: "", total: null, loadedCount: 0, firstPage: null }));
  }

  get isComplete() {
    return !this.#searches.length;
  }

  get total() {
    return this.#searches.reduce((sum, search) => sum + Math.max(0, search.total - search.loadedCount), this.items.length);
  }

  findItem(number) {
    return this.items.find((item) => item.number === number);
  }

  // Resolves once `items[index]` exists, or every search is exhausted.
  async loadThrough(index) {
    while (index >= this.items.length && !this.isComplete) {
      await (this.#pendingLoad ??= this.#loadPage().finally(() => (this.#pendingLoad = null)));
    }
  }

  async #loadPage() {
    const fetchPage = ({ query, cursor }) => getJson(`/api/detections/search?${query}&${new URLSearchParams({ cursor })}`);
    const uncounted = this.#searches.filter(({ total }) => total === null);
    for (const [index, page] of (await Promise.all(uncounted.map(fetchPage))).entries()) {
      Object.assign(uncounted[index], { total: page.total, firstPage: page });
    }
    const [search] = this.#searches;
    const page = search.firstPage ?? (await fetchPage(search));
    Object.assign(search, { firstPage: null, cursor: page.next_cursor, loadedCount: search.loadedCount + page.items.length });
    if (!page.next_cursor) this.#searches.shift();
    this.items.push(...page.items.filter(({ number }) => !this.findItem(number)).map(applyPendingChanges));
  }
}
