// Example queries, made from the project's own tables and what is public about them.

import { looksLikeId } from "./choices.js";
import { isNumeric, isTime } from "./numbers.js";
import { literal, quoted, select } from "./sql.js";

const MOST_TABLES = 3;
const COUNT = { name: "n", sql: "COUNT(*)" };
const looksLikeTime = ({ name }) => /(^|[_ ])(year|quarter|month|week|day|hour|minute|time|date)$/i.test(name);
const knownValues = (column) => column.values ?? (column.type === "text" ? column.found : null);

function examplesOf(table, noun) {
  const columns = table.columns.filter((column) => column.name !== table.unit && !looksLikeId(column));
  const first = (...tests) => tests.map((test) => columns.find(test)).find(Boolean);
  const group = first((column) => knownValues(column)?.length <= 30, ({ type }) => type === "text" || type === "boolean");
  const amounts = columns.filter((column) => isNumeric(column) && column !== group && !looksLikeTime(column));
  const measure = amounts.find(({ type }) => type === "number") ?? amounts[0];
  const time = first(({ name }) => name === table.time, isTime);
  const value = group && knownValues(group)?.find((each) => each !== null);

  const source = quoted(table.name);
  const keys = group ? [{ name: group.name, sql: quoted(group.name) }] : [];
  const by = group ? ` by ${group.name}` : "";
  const of = (prefix, call) => ({ name: `${prefix}_${measure.name}`, sql: `${call}(${quoted(measure.name)})` });
  const example = (title, parts) => ({ title, sql: select({ source, figures: [COUNT], ...parts }) });
  const month = time && { name: "month", sql: `date_trunc('month', ${quoted(time.name)})::DATE` };
  const hasUnit = table.columns.some(({ name }) => name === table.unit);
  return [
    example(`Rows of ${table.name}${by}`, { keys }),
    measure && example(`Total and mean ${measure.name}${by}`, { keys, figures: [of("total", "SUM"), of("mean", "AVG")] }),
    time && example(`Rows of ${table.name} in each month`, { keys: [month] }),
    measure && value !== undefined && example(`Median ${measure.name} where ${group.name} is ${value}`, {
      figures: [of("median", "MEDIAN")],
      conditions: [`${quoted(group.name)} = ${literal(value, group.type)}`],
    }),
    hasUnit && time && example(`How many rows of ${table.name} each ${noun} has`, {
      source: `(SELECT COUNT(*) AS row_count FROM ${source} GROUP BY ${quoted(table.unit)})`,
      keys: [{ name: "rows_up_to_10", sql: "least(row_count, 10)" }],
    }),
  ].filter(Boolean);
}

export function examples({ tables, noun }) {
  return tables.filter((table) => !table.public).slice(0, MOST_TABLES).flatMap((table) => examplesOf(table, noun));
}
