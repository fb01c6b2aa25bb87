// Counts, sums and means by group, chosen from lists. The state names its choices by their labels, so it can be stored.

import { button, fill, link, make, menu } from "./elements.js";
import { isTime } from "./numbers.js";
import { literal, select } from "./sql.js";

const TESTS = { is: "=", "is not": "<>", "is at least": ">=", "is below": "<" };
const INPUT_TYPES = { date: "date", timestamp: "date" };

const find = (items, wanted) => items.find(({ label }) => label === wanted);
const valuesOf = (filter) => (filter.type === "boolean" ? [true, false] : (filter.values ?? []));
const testsOf = ({ type }) => Object.keys(TESTS).slice(0, type === "text" || type === "boolean" ? 2 : 4);

function condition(column, { test, value }) {
  const operand = /^(\w+|"[^"]*")$/.test(column.sql) ? column.sql : `(${column.sql})`;
  const left = column.type === "timestamp" && !column.values ? `${operand}::DATE` : operand; // the field takes a day
  return `${left} ${TESTS[test]} ${literal(value, column.type)}`;
}

export function createBuilder(element, onChange) {
  const steps = make("div");
  let sources = [];
  let source, state;

  // Whatever `stored` names that is no longer offered is left out.
  function begin(stored) {
    source = find(sources, stored?.source) ?? sources[0];
    if (!source) return;
    const figures = stored?.figures?.filter((label) => find(source.figures, label)) ?? [];
    state = {
      source: source.label,
      figures: figures.length ? figures : source.figures.slice(0, 1).map(({ label }) => label),
      keys: stored?.keys?.filter((label) => find(source.keys, label)) ?? [],
      filters: stored?.filters?.filter(({ label }) => find(source.filters, label)) ?? [],
    };
  }

  function sql() {
    if (!source) return "";
    const figures = [...new Set(state.figures)].map((label) => find(source.figures, label));
    const chosen = [...new Set(state.keys)].map((label) => find(source.keys, label));
    const keys = figures.some((figure) => figure.needs_all_keys) ? [...new Set([...chosen, ...source.keys])] : chosen;
    const tests = state.filters.filter(({ value }) => value !== "").map((each) => condition(find(source.filters, each.label), each));
    const where = source.where.map((test) => (/\bor\b/i.test(test) ? `(${test})` : test));
    return select({ source: source.from, keys, figures, conditions: [...where, ...tests] });
  }

  // Adding or removing makes the controls anew, so the keyboard's focus is put back by name.
  function change(action, focusOn) {
    action();
    renderSteps();
    element.querySelector(`[aria-label="${focusOn}"]`)?.focus();
    onChange(state);
  }

  // A list stays as it is when it changes, so that typing a name into it works.
  function choose(items, chosen, ariaLabel, onChoose) {
    const onchange = () => {
      onChoose(control.chosen());
      onChange(state);
    };
    const control = menu(items, String, { ariaLabel, onchange });
    control.selectedIndex = items.indexOf(chosen);
    return control;
  }

  // One step of the query: a control for each item, a button to remove each, and one to add another.
  function step({ title, noun, items, least = 0, next, control }) {
    const add = `Add a ${noun}`;
    const chip = (item, i) => {
      const name = `${noun} ${i + 1}`;
      const remove = () => change(() => items.splice(i, 1), add);
      const cross = items.length > least && button("×", remove, { className: "remove", ariaLabel: `Remove ${name}` });
      return make("span", { className: "chip" }, control(item, i, name), cross);
    };
    const more = next && link(`+ ${add}`, () => change(() => items.push(next), `${noun} ${items.length + 1}`), { ariaLabel: add });
    if (!items.length && !more) return null;
    const chips = make("div", { className: "row" }, items.map(chip), more);
    return make("div", { className: "step", role: "group", ariaLabel: title }, make("b", {}, title), chips);
  }

  function listStep(title, noun, offered, items, least) {
    const labels = offered.map(({ label }) => label);
    const control = (item, i, name) => choose(labels, item, name, (label) => (items[i] = label));
    return step({ title, noun, items, least, control, next: labels.find((label) => !items.includes(label)) });
  }

  function newFilter(column) {
    const [first] = valuesOf(column);
    const isScale = first === undefined && (isTime(column) || column.type === "number");
    return { label: column.label, test: isScale ? "is at least" : "is", value: String(first ?? "") };
  }

  function testControls(filter, i, name) {
    const column = find(source.filters, filter.label);
    const values = valuesOf(column).filter((value) => value !== null).map(String);
    const suggestions = make("datalist", { id: `values-${i}` }, values.map((value) => make("option", { value })));
    const type = column.values ? "text" : (INPUT_TYPES[column.type] ?? "text");
    const input = make("input", { type, size: 12, value: filter.value, required: true, ariaLabel: `value of ${name}` });
    input.setAttribute("list", suggestions.id);
    input.oninput = () => {
      filter.value = input.value;
      onChange(state);
    };
    const listed = (column.listed || column.type === "boolean") && values.length > 0;
    return [
      choose(testsOf(column), filter.test, `test of ${name}`, (test) => (filter.test = test)),
      listed ? choose(values, filter.value, `value of ${name}`, (value) => (filter.value = value)) : [input, suggestions],
    ];
  }

  function filterControl(filter, i, name) {
    const test = make("span", { className: "test" }, testControls(filter, i, name));
    const onChoose = (label) => {
      Object.assign(filter, newFilter(find(source.filters, label)));
      fill(test, testControls(filter, i, name));
    };
    return [choose(source.filters.map(({ label }) => label), filter.label, name, onChoose), test];
  }

  function render() {
    if (!source) return fill(element);
    const tables = choose(sources.map(({ label }) => label), state.source, "Table", (label) => {
      begin({ source: label });
      renderSteps();
    });
    fill(element, make("div", { className: "step" }, make("b", {}, "Table"), make("div", { className: "row" }, tables)), steps);
    renderSteps();
  }

  function renderSteps() {
    fill(
      steps,
      listStep("Show", "figure", source.figures, state.figures, 1),
      listStep("Group by", "group", source.keys, state.keys),
      step({
        title: "Only where",
        noun: "condition",
        items: state.filters,
        next: source.filters[0] && newFilter(source.filters[0]),
        control: filterControl,
      }),
    );
  }

  return {
    sql,
    offer(offered, stored) {
      sources = offered;
      begin(stored);
      render();
    },
  };
}
