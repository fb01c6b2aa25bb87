// The project's tables and columns, with a search. Choosing a name puts it in the editor.

import { fill, link, make, soft } from "./elements.js";
import { counted, rounded } from "./numbers.js";

const VALUES_SHOWN = 4;

function facts(table, { name, type, bounds, ...column }) {
  const values = column.values ?? (type === "text" ? column.found : null);
  const known = values?.length > VALUES_SHOWN ? counted(values.length, "known value") : values?.join(", ");
  return [type, name === table.unit && "protected id", known ?? bounds?.join(" to ")].filter(Boolean).join(" · ");
}

function standing(table) {
  if (table.public) return "public";
  return table.units ? `about ${rounded(table.units)} units` : "private";
}

export function showTables(element, { tables }, wanted, onChoose) {
  const matches = ({ name }) => name.toLowerCase().includes(wanted.trim().toLowerCase());
  const found = tables
    .map((table) => ({ ...table, columns: matches(table) ? table.columns : table.columns.filter(matches) }))
    .filter(({ columns }) => columns.length);
  const entry = (table, i) =>
    make(
      "details",
      { open: i === 0 || found.length < 3 || Boolean(wanted) },
      make("summary", {}, table.name, " ", soft(standing(table))),
      make(
        "ul",
        {},
        table.columns.map((column) => make("li", {}, link(column.name, () => onChoose(column.name)), soft(facts(table, column)))),
      ),
    );
  fill(element, found.length ? found.map(entry) : soft("No table or column has that in its name.", "p"));
}
