// The gauges of the analyst's allowance and of the project's budget.

import { fill, make, soft } from "./elements.js";
import { amount } from "./numbers.js";

function gauge(title, whole, left, next, remark) {
  const segment = (className, value) => {
    const bar = make("div", { className });
    bar.style.width = `${whole ? (100 * value) / whole : 0}%`;
    return bar;
  };
  const figures = `${amount(left)} left of ${amount(whole)}`;
  const meter = { role: "meter", ariaLabel: title, ariaValueMax: whole, ariaValueNow: left, ariaValueText: figures };
  return make(
    "div",
    {},
    make("p", { className: "figure" }, make("b", {}, title), figures),
    make("div", { className: "gauge", ...meter }, segment("spent", whole - left), segment("next", Math.min(next, left))),
    soft(remark, "p"),
  );
}

// `next` is what the plan on show would cost.
export function showBudget(element, { analyst, budget, left, period, person }, next) {
  const currency = left.currency;
  const scope = period ? `, for each ${period} of the data. The ${period} with the least left is shown` : "";
  const renews = analyst.renews ? `Renews on ${analyst.renews}.` : "It does not renew.";
  const allowance = analyst.allowance[currency];
  fill(
    element,
    allowance
      ? gauge("Your allowance", allowance, analyst.left[currency], next, `In ${currency}${scope}. ${renews}`)
      : make("p", {}, "Your token has no allowance. Tables from published releases are free."),
    gauge("Whole project", budget[currency], left[currency], next, "Everyone's releases draw on this."),
    period && soft(`For someone who is in every ${period}, all releases add up to ${currency} ${amount(person[currency])}.`, "p"),
  );
}
