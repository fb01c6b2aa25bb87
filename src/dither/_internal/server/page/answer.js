// An answer: what it is for and what it cost, its tables with their charts and notes, and its downloads.

import { chart } from "./chart.js";
import { button, fill, link, list, make, soft } from "./elements.js";
import { amount } from "./numbers.js";
import { profileTable } from "./profile.js";
import { answerTable } from "./table.js";

const KINDS = ["caution", "groups", "accuracy"]; // in the order of their importance
const letter = (i) => (i < 26 ? String.fromCharCode(97 + i) : String(i + 1));
const isRepeat = (a, b) => a.text === b.text && String(a.columns) === String(b.columns);

function noteList(notes) {
  const entry = ({ letter, kind, columns, text }) =>
    make(
      "li",
      {},
      make("span", { className: `mark ${kind}-mark` }, letter),
      make("span", {}, columns.length > 0 && make("b", {}, `${columns.join(", ")}: `), text),
    );
  return notes.length > 0 && make("ul", { className: "notes" }, notes.map(entry));
}

function tableBlock(table, notes) {
  if (!table.rows.length) {
    return [make("p", { className: "caution" }, "No group was large enough to show. Try coarser groups, or a higher cost."), noteList(notes)];
  }
  const figure = chart(table);
  const rows = answerTable(table, notes, (ordered) => figure?.show(ordered));
  return make("div", { className: "block" }, make("div", { className: "rows" }, rows, noteList(notes)), figure);
}

function describe({ release, reused, copy_release, label }, built) {
  const cost = label.guarantee;
  if (copy_release) return ["Trial on the synthetic copy", "Nothing was spent."];
  if (built) return [`Table from release ${release}`, "Free, as it comes from what that release measured."];
  if (!release) return ["From public tables", "Nothing was spent."];
  const paid = `It cost ${cost.currency} ${amount(cost[cost.currency])}.`;
  return [`Release ${release}`, reused ? `Stored on ${label.date.slice(0, 10)}, and free to see again.` : paid];
}

// `request` is what was sent for it, if anything.
export function showAnswer(element, answer, request, { download, showLabel }) {
  const { release, covers, tables, label } = answer;
  const built = request?.from_release && { sql: request.sql, from_release: request.from_release };
  const fetchAs = (file) => () => (built ? download(`tables/${file}`, built) : download(`releases/${release}/${file}`));
  const csv = ({ name }) => fetchAs(`rows.csv?table=${encodeURIComponent(name)}`);
  const several = tables.length > 1;
  const asked = request?.sql ?? label.request;

  const belongs = (note, table) => KINDS.includes(note.kind) && (note.table === table.name || (!several && note.columns.length > 0));
  const notesOf = (table) =>
    answer.notes
      .filter((note) => belongs(note, table))
      .sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind))
      .filter((note, i, all) => all.findIndex((other) => isRepeat(note, other)) === i)
      .map((note, i) => ({ ...note, letter: letter(i) }));
  const loose = answer.notes.filter((note) => !tables.some((table) => belongs(note, table)));
  const urgent = ({ kind }) => kind === "trial" || kind === "caution";
  const general = label.kind === "profile" ? [] : loose.filter((note) => !urgent(note)).map(({ text }) => text);

  const [title, price] = describe(answer, built);
  const heading = make("h2", { tabIndex: -1 }, title, covers && [" ", make("span", { className: "tag" }, `For ${covers}`)]);
  const downloads = release && [
    button("Excel, with the label", fetchAs("rows.xlsx")),
    button("CSV, with the label", fetchAs("rows.zip"), { title: "A zip file" }),
    !several && link("CSV alone", csv(tables[0])),
    link("Read the label", () => showLabel(release)),
  ];
  element.classList.toggle("trial", Boolean(answer.copy_release));
  fill(
    element,
    make("div", { className: "row heading" }, heading, soft(price)),
    loose.filter(urgent).map(({ text }) => make("p", { className: "caution" }, text)),
    make("details", {}, make("summary", {}, "Asked: ", make("code", {}, asked)), make("pre", {}, asked)),
    tables.map((table) => [
      several && make("div", { className: "row heading" }, make("h3", {}, table.name), release && link(`${table.name} as CSV`, csv(table))),
      label.kind === "profile" ? profileTable(table) : tableBlock(table, notesOf(table)),
    ]),
    general.length > 0 && soft(list(general), "div"),
    downloads && make("div", { className: "row downloads", role: "group", ariaLabel: "Downloads" }, downloads),
  );
  heading.focus({ preventScroll: true });
  element.scrollIntoView({ block: "start" });
}
