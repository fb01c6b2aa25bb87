// What the builder offers. A source has `from` and `where` as SQL, and lists of `figures`, `keys` and `filters`.
// Each item of those has a `label` for people, and a `name` and `sql` for the query.

import { isNumeric } from "./numbers.js";
import { quoted } from "./sql.js";

const TIME_UNITS = ["month", "year", "week", "day"];
const BOOK_VALUES = 200; // the service lists no more of a key
const isTime = ({ type }) => type === "date" || type === "timestamp";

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
  if (!isNumeric(column) || column.values) return [whole];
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
  return isNumeric(column) ? [figure("Sum of", "total", "SUM"), figure("Mean of", "mean", "AVG"), figure("Median of", "median", "MEDIAN")] : [];
}

// Declared values are `listed`: there are no others. Those that a profile found are only suggested.
function filterOf({ name, type, values, found }) {
  return { label: name, sql: quoted(name), type, values: values ?? found, listed: Boolean(values) };
}

export function tableChoices({ tables, unit }) {
  const source = (table) => {
    const columns = table.columns.filter(({ name }) => name !== table.unit);
    const hasUnit = table.columns.some(({ name }) => name === table.unit);
    const units = { label: `Count, each ${unit} once`, name: "units", sql: hasUnit && `COUNT(DISTINCT ${quoted(table.unit)})` };
    return {
      label: table.name,
      from: quoted(table.name),
      where: [],
      figures: [{ label: "Count of rows", name: "n", sql: "COUNT(*)" }, ...(hasUnit ? [units] : []), ...columns.flatMap(figuresOf)],
      keys: columns.flatMap(keysOf),
      filters: columns.map(filterOf),
    };
  };
  return tables.filter((table) => !table.public).map(source);
}

export function bookChoices(book) {
  const labelled = (item) => ({ ...item, label: item.name });
  return book.tables.map(({ source, where, keys, figures }) => ({
    label: [source, keys.length && ` by ${keys.map(({ name }) => name).join(", ")}`, where.length && `, where ${where.join(" and ")}`]
      .filter(Boolean)
      .join(""),
    from: source,
    where,
    figures: figures.map(labelled),
    keys: keys.map(labelled),
    filters: keys.map((key) => ({ ...labelled(key), listed: key.values?.length < BOOK_VALUES })),
  }));
}
