// What the builder offers. A source has `from` and `where` as SQL, and lists of `figures`, `keys` and `filters`.
// Each item of those has a `label` for people, and a `name` and `sql` for the query.

import { isNumeric, isTime } from "./numbers.js";
import { quoted } from "./sql.js";

const TIME_UNITS = ["month", "year", "week", "day"];
const BOOK_VALUES = 200; // the service lists no more of a key
const VERBS = { SUM: "Sum of", AVG: "Mean of", MEDIAN: "Median of" };

// Adding up such a column, or cutting it into bands, would mean nothing.
export const looksLikeId = ({ name, type }) =>
  (type === "integer" || type === "text") && (/(^|[_ ])(id|key|no|nbr|number|code)$|^id[_ ]/i.test(name) || /[a-z](ID|Id|No|Code)$/.test(name));

// The likeliest groups come first, as the first is what a new group or condition starts with.
function rank(column) {
  if (looksLikeId(column)) return 3;
  if (isTime(column)) return 1;
  return isNumeric(column) && !column.values ? 2 : 0;
}

// Round widths that cut a column into a handful of bands.
function bandWidths({ bounds, type }) {
  if (!bounds) return [10, 100, 1000];
  const power = 10 ** Math.floor(Math.log10((bounds[1] - bounds[0]) / 5 || 1));
  return [power, 5 * power].map((width) => Number(width.toPrecision(1))).filter((width) => width > 1 || type !== "integer");
}

function keysOf(column) {
  const { name, type } = column;
  const sql = quoted(name);
  const whole = { label: name, name, sql };
  if (isTime(column)) {
    return TIME_UNITS.map((unit) => ({ label: `${name}, by ${unit}`, name: unit, sql: `date_trunc('${unit}', ${sql})::DATE` }));
  }
  if (!isNumeric(column) || column.values || looksLikeId(column)) return [whole];
  const band = (width) => ({
    label: `${name}, in bands of ${width}`,
    name: `${name}_from`,
    sql: `floor(${sql} / ${width}) * ${width}`,
  });
  return [...(type === "integer" ? [whole] : []), ...bandWidths(column).map(band)];
}

function figuresOf(column) {
  const { name, type } = column;
  const figure = (words, prefix, call) => ({ label: `${words} ${name}`, name: `${prefix}_${name}`, sql: `${call}(${quoted(name)})` });
  if (type === "boolean") return [figure("Share of rows that are", "share", "AVG")];
  if (!isNumeric(column) || looksLikeId(column)) return [];
  return [figure(VERBS.SUM, "total", "SUM"), figure(VERBS.AVG, "mean", "AVG"), figure(VERBS.MEDIAN, "median", "MEDIAN")];
}

// Declared values are `listed`: there are no others. Those that a profile found are only suggested.
function filterOf({ name, type, values, found }) {
  return { label: name, sql: quoted(name), type, values: values ?? found, listed: Boolean(values) };
}

export function tableChoices({ tables, noun }) {
  const source = (table) => {
    const columns = table.columns.filter(({ name }) => name !== table.unit);
    const ranked = columns.toSorted((a, b) => rank(a) - rank(b));
    const hasUnit = table.columns.some(({ name }) => name === table.unit);
    const units = { label: `Count, each ${noun} once`, name: "units", sql: hasUnit && `COUNT(DISTINCT ${quoted(table.unit)})` };
    return {
      label: table.name,
      from: quoted(table.name),
      where: [],
      figures: [{ label: "Count of rows", name: "n", sql: "COUNT(*)" }, ...(hasUnit ? [units] : []), ...columns.flatMap(figuresOf)],
      keys: ranked.flatMap(keysOf),
      filters: ranked.map(filterOf),
    };
  };
  return tables.filter((table) => !table.public).map(source);
}

// A book's figure is often named by a letter, so it is put in words too.
function figureLabel({ name, sql }) {
  const [, call, argument] = sql.match(/^(\w+)\((\w+|"[^"]*")\)$/) ?? [];
  const words = sql === "COUNT(*)" ? "Count of rows" : call in VERBS ? `${VERBS[call]} ${argument.replaceAll('"', "")}` : sql;
  return name === sql ? words : `${words} (${name})`;
}

export function bookChoices(book) {
  const labelled = (item) => ({ ...item, label: item.name });
  return book.tables.map(({ source, where, keys, figures }) => ({
    label: [source, keys.length && ` by ${keys.map(({ name }) => name).join(", ")}`, where.length && `, where ${where.join(" and ")}`]
      .filter(Boolean)
      .join(""),
    from: source,
    where,
    figures: figures.map((figure) => ({ ...figure, label: figureLabel(figure) })),
    keys: keys.map(labelled),
    filters: keys.map((key) => ({ ...labelled(key), listed: key.values?.length < BOOK_VALUES })),
  }));
}
