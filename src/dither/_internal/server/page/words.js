// The words of differential privacy that the page cannot do without, for someone who has never met them.

import { fill, make } from "./elements.js";

export function showWords(element, { currency, noun, period }) {
  const meanings = [
    [`Cost, in ${currency}`, `How much an answer can tell about one ${noun}. A higher cost means less noise. Costs add up, and are never refunded.`],
    ["Release", "An answer that has been paid for. Seeing it again is free."],
    ["Margin and interval", "Noise moves every figure. The true one lies within its margin, or interval, 95 times in 100. An open interval lacks an end."],
    ["Unit", `One ${noun}, with all their rows${period ? ` of one ${period}` : ""}. Groups with few units are held back.`],
    ["Delta", "A tiny chance that the protection fails. It is spent along with the cost, and you need not set it."],
    ["Synthetic copy", "Made-up rows that resemble the data. Trying a query on them is free."],
  ];
  fill(element, meanings.map(([word, meaning]) => make("div", {}, make("dt", {}, word), make("dd", {}, meaning))));
}
