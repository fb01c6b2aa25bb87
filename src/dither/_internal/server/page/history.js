// The analyst's releases, the newest first.

import { fill, link, make, soft } from "./elements.js";
import { amount } from "./numbers.js";

function entry(past, { recall, showLabel, edit }) {
  const { release, date, kind, request, cost, covers, each, paid, finished, stopped } = past;
  const action = (words, onclick) => link(words, onclick, { ariaLabel: `${words}, release ${release}` });
  const price = paid ? `${cost.currency} ${amount(cost[cost.currency])}` : "free";
  return make(
    "li",
    {},
    make(
      "p",
      { className: "row" },
      make("b", {}, `Release ${release}`),
      covers && make("span", { className: "tag" }, `For ${covers}${each ? ", each apart" : ""}`),
      soft(`Made on ${date.slice(0, 10)} · ${price}`),
      make(
        "span",
        { className: "row actions" },
        finished
          ? [kind !== "synth" && action("Answer", () => recall(release)), action("Label", () => showLabel(release))]
          : soft(stopped ? "stopped" : "not finished"),
        kind === "query" && action("Edit", () => edit(past)),
      ),
    ),
    make("code", { className: "request", title: request }, request),
  );
}

export function showHistory(element, releases, actions) {
  fill(element, releases.length ? make("ol", {}, releases.map((past) => entry(past, actions))) : soft("None yet.", "p"));
}
