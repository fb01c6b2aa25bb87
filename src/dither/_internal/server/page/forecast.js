// The accuracy that a query is expected to have at each cost: a slider, a curve, and the least cost for a margin.

import { draw, field, fill, make, menu, picture, soft, svgLine, svgText } from "./elements.js";
import { rounded } from "./numbers.js";

const HEIGHT = 130;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 }).format;

// A name is prefixed by its table's if the query has several.
function namer({ columns }) {
  const several = new Set(columns.map(({ table }) => table)).size > 1;
  return ({ table, name }) => (several ? `${table}: ${name}` : name);
}

// What is expected at one cost.
export function expectation(point) {
  const nameOf = namer(point);
  const entry = (term, words) => make("div", {}, make("dt", {}, term), make("dd", {}, words));
  const entries = [
    ...point.columns.map((column) => entry(nameOf(column), column.text)),
    ...point.groups.map((group) => entry(nameOf({ table: group.table, name: "Groups" }), group.text)),
  ];
  return [
    entries.length > 0 && make("dl", { className: "facts" }, entries),
    point.warnings.map((warning) => make("p", { className: "caution" }, warning)),
  ];
}

// Margin against cost. The costs are evenly spaced, as on the slider, and the margins are on a logarithmic scale.
function curve(points, index, current, width) {
  const [left, right, top, bottom] = [56, width - 10, 12, HEIGHT - 22];
  const known = points.map(({ columns }, step) => ({ step, margin: columns[index]?.margin })).filter(({ margin }) => margin > 0);
  const logs = known.map(({ margin }) => Math.log(margin));
  const [least, most] = [Math.min(...logs), Math.max(...logs)];
  const x = (step) => left + ((right - left) * step) / (points.length - 1);
  const y = (log) => bottom - ((bottom - top) * (log - least)) / (most - least || 1);
  const level = (log) => [svgLine("grid", left, y(log), right, y(log)), svgText(left - 6, y(log) + 4, "end", `±${short(Math.exp(log))}`)];
  const here = known.find(({ step }) => step === current);
  const blank = x(known[0].step) - left; // costs too low to give a margin
  const shapes = [
    blank > 0 && draw("rect", { class: "unknown", x: left, y: top, width: blank, height: bottom - top }),
    blank > 120 && svgText(left + blank / 2, top + (bottom - top) / 4 + 4, "middle", "no usable margin"),
    svgLine("current", x(current), top, x(current), bottom),
    [least, (least + most) / 2, most].map(level),
    svgText(left, HEIGHT - 4, "start", points[0].cost),
    svgText(right, HEIGHT - 4, "end", points.at(-1).cost),
    draw(
      "g",
      { class: "series series-0" },
      draw("polyline", { points: known.map(({ step }, i) => `${x(step)},${y(logs[i])}`).join(" ") }),
      here && draw("circle", { cx: x(current), cy: y(Math.log(here.margin)), r: 5 }),
    ),
  ];
  const words = ({ step, margin }) => `±${rounded(margin)} at ${points[step].cost}`;
  return { height: HEIGHT, shapes, description: `The margin goes from ${words(known[0])} to ${words(known.at(-1))}.` };
}

// `question` is the request without its cost. `point(cost)` moves the slider, and gives what is expected there if
// that is known already. `expected(cost)` asks the service if it must.
export function createForecast({ element, service, question, currency, attempt, onCost }) {
  const box = make("div", {}, soft("Working out the accuracy at other costs…", "p"));
  const slider = make("input", { type: "range", min: 0, step: 1, ariaLabel: `Cost in ${currency}, on a scale` });
  const readout = make("b", { className: "readout" });
  let [points, cost, canvas, choice] = [[], null, null, null];

  function point(wanted) {
    cost = Number(wanted);
    if (!points.length || !(cost > 0)) return null;
    const distances = points.map((each) => Math.abs(Math.log(each.cost / cost)));
    slider.value = distances.indexOf(Math.min(...distances));
    const exact = points.find((each) => Number(each.cost) === cost);
    const margin = exact?.columns[choice.chosen()]?.margin;
    readout.textContent = slider.ariaValueText = `${currency} ${cost}${margin ? `: ±${rounded(margin)}` : ""}`;
    canvas?.redraw();
    return exact;
  }

  function marginFinder() {
    const margin = make("input", { type: "number", min: 0, step: "any", required: true });
    const found = make("p", { role: "status" });
    const onsubmit = (event) => {
      event.preventDefault();
      attempt("Finding the least cost…", async () => {
        const { least } = await service.json("forecasts", { ...question, margin: margin.valueAsNumber });
        found.textContent = least.text;
        if (least.cost && box.isConnected) onCost(least.cost);
      });
    };
    const controls = make("div", { className: "row controls" }, field("Margin that you need, ±", margin), make("button", {}, "Find the least cost"));
    return make("form", { onsubmit }, controls, found);
  }

  function show(forecast) {
    points = forecast.points;
    const columns = points.at(-1)?.columns ?? [];
    const drawn = [...columns.keys()].filter((i) => points.filter((each) => each.columns[i]?.margin > 0).length > 1);
    choice = menu(drawn, (i) => namer({ columns })(columns[i]), { onchange: () => point(cost) });
    if (drawn.length) canvas = picture((width) => curve(points, choice.chosen(), slider.valueAsNumber, width));
    slider.max = points.length - 1;
    slider.oninput = () => onCost(points[slider.valueAsNumber].cost);
    const title = drawn.length > 1 ? field("Expected margin of", choice) : soft("Expected margin: how far off a figure may be", "p");
    const ends = make("p", { className: "figure soft" }, make("span", {}, "Cheaper"), readout, make("span", {}, "More exact"));
    box.className = "forecast";
    fill(
      box,
      points.length > 1 && make("div", {}, canvas && [title, canvas], make("div", { className: canvas ? "under-curve" : "" }, slider, ends)),
      make("div", {}, canvas && marginFinder(), [forecast.source, ...forecast.notes].map((words) => soft(words, "p"))),
    );
    point(cost);
  }

  fill(element, box);
  const ready = service
    .json("forecasts", question)
    .then(show, (error) => fill(box, soft(`There is no forecast for other costs. ${error.message}`, "p")));

  async function expected(wanted) {
    await ready;
    const onScale = points.find((each) => Number(each.cost) === Number(wanted));
    return onScale ?? (await service.json("forecasts", { ...question, [currency]: wanted })).points[0];
  }

  return { point, expected };
}
