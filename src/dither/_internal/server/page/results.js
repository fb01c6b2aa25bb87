// An answer as a table, with a bar and its 95% interval beside each estimate.

import { draw, make, soft } from "./elements.js";

const SHOWN = 500;

function cell(value) {
  return value === null ? soft("none") : String(value);
}

// The cells of one estimate share a scale, and as many decimals as its typical margin can support.
function estimate(name, type, rows) {
  const ends = (row) => [row[name], row[`${name}_low`], row[`${name}_high`]].map((end) => (end === null ? null : Number(end)));
  const known = rows.flatMap(ends).filter((end) => end !== null);
  const [least, most] = [Math.min(0, ...known), Math.max(0, ...known)];
  const at = (value) => `${(100 * (value - least)) / (most - least || 1)}%`;
  const widths = rows.map(ends).filter(([, low, high]) => low !== null && high > low).map(([, low, high]) => high - low);
  const typical = widths.sort((a, b) => a - b)[widths.length >> 1] ?? (most - least) / 100;
  const digits = type === "integer" || !typical ? 0 : Math.min(12, Math.max(0, 1 - Math.floor(Math.log10(typical / 2))));
  const format = (roundingMode) =>
    new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode }).format;
  const [down, nearest, up] = ["floor", "halfEven", "ceil"].map(format);
  const between = (low, high) => {
    if (low === null) return high === null ? "could be anything" : `at most ${up(high)}`;
    return high === null ? `at least ${down(low)}` : `${down(low)} to ${up(high)}`;
  };

  return (row) => {
    const [value, low, high] = ends(row);
    if (value === null) return [make("td", { className: "number" }, cell(null)), make("td"), make("td")];
    const interval = between(low, high);
    const whiskers = [low, high].filter((end) => end !== null);
    const picture = draw(
      "svg",
      { role: "img", "aria-label": interval },
      draw("line", { class: "zero", x1: at(0), x2: at(0), y1: -5, y2: 21 }),
      draw("rect", { x: at(Math.min(0, value)), width: at(least + Math.abs(value)), y: 1, height: 14 }),
      draw("line", { class: "interval", x1: at(low ?? least), x2: at(high ?? most), y1: 8, y2: 8 }),
      ...whiskers.map((end) => draw("line", { x1: at(end), x2: at(end), y1: 4, y2: 12 })),
    );
    return [
      make("td", { className: "number" }, nearest(value)),
      make("td", { className: "number soft" }, interval),
      make("td", { className: "bars" }, picture),
    ];
  };
}

export function resultTable({ columns, rows }) {
  if (!rows.length) return [make("p", {}, "No group was released. Try coarser groups, or spend more.")];
  const shown = rows.slice(0, SHOWN);
  const heads = columns.flatMap(({ name, interval }) =>
    interval
      ? [make("th", { className: "number" }, name), make("th", { className: "number soft" }, "95% interval"), make("th")]
      : [make("th", {}, name)],
  );
  const cells = columns.map(({ name, type, interval }) =>
    interval ? estimate(name, type, shown) : (row) => [make("td", { className: "text" }, cell(row[name]))],
  );
  const body = shown.map((row) => make("tr", {}, cells.flatMap((of) => of(row))));
  const table = make("table", {}, make("thead", {}, make("tr", {}, heads)), make("tbody", {}, body));
  return [
    make("div", { className: "scroll", tabIndex: 0 }, table),
    rows.length > SHOWN && soft(`These are the first ${SHOWN} of ${rows.length.toLocaleString("en")} rows.`, "p"),
  ];
}
