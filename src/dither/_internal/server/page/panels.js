// The budget, the tables and the history.

import { amount, fill, link, make, soft } from "./elements.js";

function gauge(title, whole, left, next, remark) {
  const part = (className, value) => {
    const bar = make("div", { className });
    bar.style.width = `${(100 * value) / whole}%`;
    return bar;
  };
  const figures = `${amount(whole - left)} spent, ${amount(left)} left`;
  const bar = make("div", { className: "gauge" }, part("spent", whole - left), part("next", Math.min(next, left)));
  Object.assign(bar, { role: "meter", ariaLabel: title, ariaValueMax: whole, ariaValueNow: left, ariaValueText: figures });
  return [make("p", { className: "figure" }, make("b", {}, title), figures), bar, soft(remark, "div")];
}

// `next` is what the plan on show would cost.
export function showBudget({ analyst, budget, left, period, person, unit }, next = 0) {
  const currency = left.currency;
  const fullest = period ? ` For each ${period}; this is the fullest.` : "";
  const renews = analyst.renews ? `Renews on ${analyst.renews}.` : "It does not renew.";
  fill(
    "gauges",
    gauge("Your allowance", analyst.allowance[currency], analyst.left[currency], next, `In ${currency}. ${renews}${fullest}`),
    gauge("Whole project", budget[currency], left[currency], next, "Everyone's releases draw on this."),
    period && soft(`Over all ${period}s, each ${unit} has lost ${currency} ${amount(person[currency])}.`, "p"),
  );
}

export function showTables({ tables }, insert) {
  const column = (table, { name, type, values, bounds }) => {
    const known = values ? `${values.length} known values` : bounds?.join(" to ");
    const facts = soft([type, name === table.unit && "protected id", known].filter(Boolean).join(", "));
    facts.title = values?.slice(0, 50).join(", ") ?? "";
    return make("li", {}, link(name, () => insert(name)), facts);
  };
  fill(
    "tables",
    tables.map((table, i) =>
      make(
        "details",
        { open: i === 0 || tables.length < 4 },
        make("summary", {}, table.name, " ", soft(table.public ? "public" : "private")),
        make("ul", {}, table.columns.map((each) => column(table, each))),
      ),
    ),
  );
}

export function showHistory(releases, recall, label) {
  if (!releases.length) return fill("history", soft("None yet.", "p"));
  const tight = (...children) => make("td", { className: "tight" }, children);
  const row = ({ release, date, request, cost, paid, finished, stopped }) =>
    make(
      "tr",
      {},
      tight(String(release)),
      tight(date.slice(0, 10)),
      make("td", { className: "request", title: request }, make("code", {}, request)),
      tight(paid ? amount(cost[cost.currency]) : "free"),
      finished
        ? tight(link("Answer", () => recall(release)), " · ", link("Label", () => label(release)))
        : tight(soft(stopped ? "stopped" : "not finished")),
    );
  const heads = ["No.", "Date", "Request", "Cost", ""].map((title) => make("th", {}, title));
  fill("history", make("table", {}, make("thead", {}, make("tr", {}, heads)), make("tbody", {}, releases.map(row))));
}
