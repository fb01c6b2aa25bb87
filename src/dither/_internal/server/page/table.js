// One table of an answer: each estimate over its 95% interval, with a letter wherever a note applies.

import { button, fill, make, soft } from "./elements.js";
import { counted, isNumeric, isTime, keyText, writer } from "./numbers.js";
import { scroller } from "./scroller.js";

const SHOWN = 500;
const UNSCROLLED = 16; // rows of a table that is shown at its full height

// Missing values come last either way.
function sorted(rows, { name }, way) {
  const order = (a, b) => (a === null || b === null ? (a === null) - (b === null) : way * ((a > b) - (a < b)));
  return rows.toSorted((a, b) => order(a[name], b[name]));
}

// Notes are {text, columns, rows, letter}. `onSort` is given the rows in their new order.
export function answerTable({ name, columns, rows }, notes, onSort) {
  const place = new Map(rows.map((row, i) => [row, i]));
  const marks = (column, applies) =>
    notes
      .filter((note) => note.columns.includes(column.name) && applies(note))
      .map(({ letter, kind, text }) => make("sup", { className: `mark ${kind}-mark`, title: text }, letter));

  const cellMaker = (column) => {
    const write = column.interval && writer(column, rows.slice(0, SHOWN));
    const className = isNumeric(column) ? "number" : isTime(column) ? "time" : "text";
    return (row) => {
      const noted = marks(column, (note) => note.rows?.includes(place.get(row)));
      if (!write) return make("td", { className }, keyText(row[column.name], column), noted);
      const { figure, interval } = write(row);
      return make("td", { className: "number" }, noted, make("span", { className: "estimate" }, figure), soft(interval, "div"));
    };
  };
  const cells = columns.map(cellMaker);
  const body = make("tbody");
  const list = (ordered) => fill(body, ordered.slice(0, SHOWN).map((row) => make("tr", {}, cells.map((cell) => cell(row)))));

  const heads = columns.map((column) => {
    const head = make("th", { scope: "col", className: column.interval || isNumeric(column) ? "number" : "" });
    const sort = () => {
      const falling = head.ariaSort ? head.ariaSort === "ascending" : column.interval;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = falling ? "descending" : "ascending";
      const ordered = sorted(rows, column, falling ? -1 : 1);
      list(ordered);
      onSort(ordered);
    };
    const title = rows.length > 1 ? button(column.name, sort, { className: "sort", title: "Sort by this column" }) : column.name;
    fill(head, title, marks(column, (note) => !note.rows), column.interval && soft("95% interval", "div"));
    return head;
  });

  list(rows);
  const table = make("table", { className: rows.length > UNSCROLLED ? "long" : "" }, make("thead", {}, make("tr", {}, heads)), body);
  const extent = rows.length > SHOWN ? `The first ${SHOWN} of ${counted(rows.length, "row")}. A download has them all.` : counted(rows.length, "row");
  return [scroller(table, `Rows of ${name}`), rows.length > 1 && soft(extent, "p")];
}
