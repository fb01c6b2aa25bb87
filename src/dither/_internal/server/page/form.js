// The query form: the builder or the editor, the source, the days and the cost. A reload keeps what it holds.

import { createBuilder } from "./builder.js";
import { bookChoices, tableChoices } from "./choices.js";
import { createEditor } from "./editor.js";
import { fill, link, make } from "./elements.js";
import { examples } from "./examples.js";
import { clipped } from "./numbers.js";

const SUBJECT_LETTERS = 60;

// A release in the list of sources, by what its first table is of.
function sourceName(book) {
  const [first, ...others] = bookChoices(book);
  const subject = clipped(first.label, SUBJECT_LETTERS) + (others.length ? `, and ${others.length} more` : "");
  return `Release ${book.release} (free): ${subject}${book.covers ? `, for ${book.covers}` : ""}`;
}

export function createForm({ part, schema, budget, signal, onEdit, onCost, onSubmit, onTrial }) {
  const { currency, period, tables } = schema;
  const allowance = budget.analyst.allowance[currency];
  const privateChoices = tableChoices(schema);
  const samples = examples(schema);
  const draft = {
    mode: "builder",
    sql: samples[0]?.sql ?? "",
    cost: String(Number((allowance / 10).toPrecision(1))),
    during: (period && schema.copies[0]?.covers) || "", // so that a trial works at once
    each: false,
    book: null, // the release to answer from, if not the private data
    built: null, // the builder's state
    ...JSON.parse(sessionStorage.getItem("draft")),
  };
  let books = [];

  const editor = createEditor(part.sql, { schema, signal, onSubmit: () => part.ask.requestSubmit() });
  const builder = createBuilder(part.builder, (built) => edit({ built }));
  const currentSql = () => (draft.mode === "sql" ? draft.sql : builder.sql());

  function request() {
    if (draft.book) return { sql: currentSql(), from_release: draft.book };
    const cost = draft.cost.trim().replace(",", ".");
    return { sql: currentSql(), during: draft.during.trim() || null, each: draft.each, [currency]: cost || null };
  }

  function keep(changes) {
    Object.assign(draft, changes);
    sessionStorage.setItem("draft", JSON.stringify(draft));
    fill(part.problem);
  }

  function edit(changes) {
    keep(changes);
    arrange();
    onEdit();
  }

  function arrange() {
    const [inSql, paid] = [draft.mode === "sql", !draft.book && allowance > 0];
    part.toSql.ariaPressed = inSql;
    part.toBuilder.ariaPressed = !inSql;
    part.sqlBox.hidden = !inSql;
    part.builderBox.hidden = part.builderBox.disabled = inSql;
    part.built.textContent = builder.sql();
    part.costBox.hidden = part.examplesBox.hidden = !paid;
    part.duringBox.hidden = !paid || !tables.some((table) => table.time);
    part.during.required = paid && Boolean(period);
    part.eachBox.hidden = !paid || !period;
    part.trial.hidden = Boolean(draft.book) || !schema.copies.length;
    part.submit.textContent = draft.book ? "Show the table, free" : "Preview the cost";
  }

  function offerChoices() {
    const book = books.find(({ release }) => release === draft.book);
    if (book || !draft.book) builder.offer(book ? bookChoices(book) : privateChoices, draft.built);
    part.source.value = draft.book ?? "";
    arrange();
  }

  function setBooks(found) {
    books = found;
    const option = (book) => make("option", { value: book.release }, sourceName(book));
    fill(part.source, allowance > 0 && make("option", { value: "" }, "The private data (costs budget)"), books.map(option));
    part.sourceBox.hidden = !books.length;
    const known = books.some(({ release }) => release === draft.book);
    const book = known ? draft.book : allowance > 0 ? null : (books[0]?.release ?? null);
    if (book !== draft.book) edit({ book, built: null });
    if (book) offerChoices();
    else part.source.value = "";
  }

  // The days of earlier releases are the likeliest to have rows.
  function suggestDays(releases) {
    const known = [...new Set(releases.map(({ covers }) => covers).filter(Boolean))];
    part.knownDays.replaceChildren(...known.map((value) => make("option", { value })));
    part.during.placeholder = known[0] ?? (period === "day" ? "YYYY-MM-DD" : "YYYY-MM..YYYY-MM");
  }

  function write(sql, changes = {}) {
    edit({ mode: "sql", sql, ...changes });
    editor.replace(sql);
    editor.focus();
  }

  editor.start(draft.sql, (sql) => edit({ sql }));
  part.cost.value = draft.cost;
  part.during.value = draft.during;
  part.each.checked = draft.each;
  part.currency.textContent = `Cost in ${currency}`;
  part.eachName.textContent = `Each ${period} apart`;
  part.duringHelp.textContent = period ? "(a day, month or range)" : "(empty for all days)";
  part.sourceBox.hidden = true;
  fill(part.examples, samples.map(({ title, sql }) => make("li", {}, link(title, () => write(sql)))));
  offerChoices();

  part.toSql.onclick = () => edit({ mode: "sql" });
  part.toBuilder.onclick = () => edit({ mode: "builder" });
  part.editBuilt.onclick = () => write(builder.sql());
  part.during.oninput = () => edit({ during: part.during.value });
  part.each.onchange = () => edit({ each: part.each.checked });
  part.source.onchange = () => {
    edit({ book: Number(part.source.value) || null, built: null });
    offerChoices();
  };
  part.cost.oninput = () => {
    keep({ cost: part.cost.value });
    onCost();
  };
  part.trial.onclick = () => part.ask.reportValidity() && onTrial(request());
  part.ask.onsubmit = (event) => {
    event.preventDefault();
    fill(part.problem);
    onSubmit(request());
  };

  return {
    request,
    setBooks,
    suggestDays,
    focus: () => (draft.mode === "sql" ? editor : part.toBuilder).focus(),
    setCost(cost) {
      part.cost.value = cost;
      part.cost.oninput();
    },
    insert(text) {
      if (draft.mode !== "sql") edit({ mode: "sql" });
      editor.insert(text);
    },
    // An earlier release's query, with its days and its cost.
    load({ request: sql, covers, each, cost }) {
      part.during.value = covers ?? "";
      part.each.checked = each;
      part.cost.value = cost[currency];
      const book = allowance > 0 ? null : draft.book;
      write(sql, { during: part.during.value, each, cost: part.cost.value, book });
      offerChoices();
      part.ask.scrollIntoView({ block: "nearest" });
    },
    refuse({ sql }, { error, at, suggestion }) {
      fill(part.problem, error, suggestion && ["\n", link("Use that query", () => write(suggestion))]);
      if (at && draft.mode === "sql" && sql === draft.sql) editor.mark(at);
      part.problem.scrollIntoView({ block: "nearest" });
    },
  };
}
