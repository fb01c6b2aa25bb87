// A profile as people read it: a row for each column. What it stores for the planner is in the downloads.

import { make, soft } from "./elements.js";
import { rounded } from "./numbers.js";
import { scroller } from "./scroller.js";

const MOST_VALUES = 30;

function columnRow([name, facts]) {
  const said = (wanted) => {
    const found = facts.find(({ fact }) => fact === wanted);
    return found && (found.value ?? rounded(found.estimate)); // a date has its day as `value`
  };
  const keys = facts.filter(({ fact }) => fact === "key").sort((a, b) => b.estimate - a.estimate);
  const values = keys.slice(0, MOST_VALUES).map(({ value }) => value ?? "(none)");
  if (keys.length > MOST_VALUES) values.push(`and ${keys.length - MOST_VALUES} more`);
  const cells = [name, said("low") && `${said("low")} to ${said("high")}`, said("centre"), values.join(", ")];
  return make("tr", {}, cells.map((cell) => make("td", { className: "text" }, cell)));
}

export function profileTable({ rows }) {
  const whole = (wanted) => rounded(rows.find(({ column, fact }) => column === null && fact === wanted).estimate);
  const columns = Map.groupBy(rows.filter(({ column }) => column !== null), ({ column }) => column);
  const heads = ["Column", "Usual range", "Typical", "Common values, the commonest first"];
  const head = make("thead", {}, make("tr", {}, heads.map((title) => make("th", { scope: "col" }, title))));
  return [
    make("p", {}, `About ${whole("units")} units. Rows of one unit: rarely more than ${whole("rows per unit, at most")}.`),
    scroller(make("table", {}, head, make("tbody", {}, [...columns].map(columnRow))), "Columns of the profile"),
    soft("Ranges and values are those that many units share. Rare ones are not seen.", "p"),
  ];
}
