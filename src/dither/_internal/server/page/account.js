// Keeps the budget, the history and the books current, whoever spends: this tab, another, or a colleague.

import { showBudget } from "./budget.js";
import { fill } from "./elements.js";
import { showHistory } from "./history.js";

const POLL_MILLISECONDS = 15_000;
const PAGE = 20;

export function watchAccount({ part, service, signal, budget, attempt, onBooks, onReleases, actions }) {
  const otherTabs = new BroadcastChannel("dither"); // it carries no data, only the word to look again
  let [releases, newest, price, lastRead] = [[], null, 0, 0];

  function showReleases(page, earlier = []) {
    releases = [...earlier, ...page.releases];
    showHistory(part.history, releases, actions);
    onReleases(releases);
    part.earlier.hidden = !page.more;
  }

  async function refresh() {
    const read = ++lastRead;
    try {
      const [now, page] = await Promise.all([service.json("budget"), service.json(`releases?limit=${PAGE}`)]);
      if (read !== lastRead) return;
      budget = now;
      showBudget(part.gauges, budget, price);
      fill(part.stale);
      // An unchanged history is left alone, and so keeps the keyboard's focus.
      if (JSON.stringify(page) === newest) return;
      showReleases(page);
      const { books } = await service.json("books");
      if (read !== lastRead) return;
      newest = JSON.stringify(page);
      onBooks(books);
    } catch {
      if (read === lastRead) fill(part.stale, "The service did not answer, so this may be out of date.");
    }
  }

  const refreshIfSeen = () => document.hidden || refresh();
  const timer = setInterval(refreshIfSeen, POLL_MILLISECONDS);
  otherTabs.onmessage = refresh;
  document.addEventListener("visibilitychange", refreshIfSeen, { signal });
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    otherTabs.close();
  });
  part.earlier.onclick = () =>
    attempt("Fetching earlier releases…", async () => {
      const shown = releases;
      showReleases(await service.json(`releases?limit=${PAGE}&before=${shown.at(-1).release}`), shown);
      part.history.querySelectorAll("li")[shown.length]?.querySelector("button")?.focus();
    });
  showBudget(part.gauges, budget, price);
  refresh();

  return {
    announce() {
      otherTabs.postMessage(null);
      refresh();
    },
    showPrice(next) {
      price = next;
      showBudget(part.gauges, budget, price);
    },
  };
}
