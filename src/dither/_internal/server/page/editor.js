// The SQL editor: Ace, with completion from the schema and a mark on what was refused.

import { literal, quoted } from "./sql.js";

const { ace } = window;
const { Range } = ace.require("ace/range");
const KEYWORDS = `SELECT,FROM,WHERE,GROUP BY,ORDER BY,HAVING,LIMIT,JOIN,LEFT JOIN,USING,DISTINCT,FILTER,BETWEEN,CASE,WHEN,THEN,\
ELSE,END,AND,NOT,LIKE,IS NULL,DESC,WITH,ROLLUP,OVER,PARTITION BY`.split(",");
const AGGREGATES = "COUNT SUM AVG MEDIAN STDDEV VARIANCE CORR COUNT_IF quantile_cont mode".split(" ");
const FUNCTIONS = "date_trunc year month dayname hour coalesce round floor lower upper length".split(" ");

// Ace shows a completion's caption and meta as text.
function completions({ tables }, sql, before) {
  const named = tables.filter(({ name }) => sql.toLowerCase().includes(name.toLowerCase()));
  const inUse = named.length ? named : tables;
  const columns = inUse.flatMap((table) => table.columns.map((column) => ({ ...column, table: table.name })));
  const offer = (caption, value, meta, score) => ({ caption, value, meta, score });
  const tableNames = tables.map(({ name }) => offer(name, quoted(name), "table", 3));
  if (/\b(from|join)\s+$/i.test(before)) return tableNames;

  const [, compared, opened] = before.match(/(\w+)"?\s*(?:=|<>|!=|\bin\s*\((?:[^()]*,)?)\s*('?)$/i) ?? [];
  const column = columns.find(({ name }) => name.toLowerCase() === compared?.toLowerCase());
  const values = (column?.values ?? column?.found ?? []).map((value) => {
    const written = literal(value, column.type);
    return offer(String(value), opened ? String(value).replaceAll("'", "''") : written, "value", 5);
  });
  if (before.split("'").length % 2 === 0) return values; // inside a text
  const call = (meta) => (name) => ({ caption: name, snippet: `${name}($0)`, meta, score: 2 });
  return [
    ...values,
    ...columns.map(({ name, type, table }) => offer(name, quoted(name), `${table}, ${type}`, 4)),
    ...tableNames,
    ...AGGREGATES.map(call("aggregate")),
    ...FUNCTIONS.map(call("function")),
    ...KEYWORDS.map((word) => offer(word, word, "", 1)),
  ];
}

export function createEditor(element, { schema, signal, onSubmit }) {
  const getCompletions = (_, session, { row, column }, prefix, give) => {
    const before = session.getLine(row).slice(0, column - prefix.length);
    give(null, completions(schema, session.getValue(), before));
  };
  const completers = [{ getCompletions }];
  const editor = ace.edit(element, {
    mode: "ace/mode/sql",
    useWorker: false,
    minLines: 6,
    maxLines: 22,
    wrap: true,
    fontSize: 14,
    showPrintMargin: false,
    showFoldWidgets: false,
    highlightActiveLine: false,
    highlightGutterLine: false,
    enableMobileMenu: true,
    enableBasicAutocompletion: completers,
    enableLiveAutocompletion: completers,
    liveAutocompletionThreshold: 2,
  });
  editor.session.setNewLineMode("unix");
  editor.renderer.setScrollMargin(8, 8);
  editor.renderer.setPadding(8);
  // Tab leaves the editor, as it leaves any other field. The rest would load files that are not served.
  editor.commands.removeCommands(["indent", "outdent", "find", "replace", "gotoline", "showSettingsMenu"]);
  editor.commands.removeCommands(["openCommandPalette", "goToNextError", "goToPreviousError"]);
  editor.commands.addCommand({ name: "preview", bindKey: { win: "Ctrl-Enter", mac: "Cmd-Enter|Ctrl-Enter" }, exec: onSubmit });
  const input = editor.textInput.getElement();
  input.setAttribute("aria-labelledby", "to-sql");
  input.setAttribute("aria-describedby", "sql-help problem");

  // Enter starts a new line unless a completion has been chosen with the arrows. Tab chooses the first.
  const completer = ace.require("ace/autocomplete").Autocomplete.for(editor);
  editor.on("change", () => {
    if (!completer.activated) completer.autoSelect = false; // Ctrl+Space turns it on
  });
  completer.parentNode = element.closest("#signed-in"); // so that the list is inside the main landmark

  let marker = null;
  const unmark = () => {
    if (marker !== null) editor.session.removeMarker(marker);
    marker = null;
    input.removeAttribute("aria-invalid");
  };
  editor.on("change", unmark);
  signal.addEventListener("abort", () => editor.destroy());

  return {
    start(sql, onChange) {
      editor.session.setValue(sql);
      editor.navigateFileEnd();
      editor.on("change", () => onChange(editor.getValue()));
    },
    // Ctrl+Z brings back what was there.
    replace: (sql) => editor.setValue(sql, 1),
    focus: () => editor.focus(),
    insert(text) {
      editor.session.replace(editor.getSelectionRange(), text);
      editor.clearSelection();
      editor.focus();
    },
    // The service counts code points, and Ace counts UTF-16 units.
    mark(place) {
      unmark();
      const letters = [...editor.getValue()];
      const position = (at) => editor.session.doc.indexToPosition(letters.slice(0, at).join("").length);
      const [start, end] = [place.start, place.end].map(position);
      marker = editor.session.addMarker(Range.fromPoints(start, end), "refused", "text");
      input.setAttribute("aria-invalid", "true");
    },
  };
}
