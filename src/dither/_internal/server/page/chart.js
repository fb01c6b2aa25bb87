// One estimate of an answer as a chart with its 95% intervals: lines over time, and otherwise bars.

import { draw, field, fill, make, menu, picture, soft, svgLine as line, svgText as text } from "./elements.js";
import { clipped, ends, isNumeric, isTime, keyText, writer } from "./numbers.js";

const MOST_BARS = 30;
const MOST_POINTS = 2000;
const MOST_LINES = 5;

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
const isOpen = (point) => point.ends.slice(1).includes(null);
const isUnbounded = (point) => point.ends.slice(1).every((end) => end === null);

const ruler = make("canvas").getContext("2d");
ruler.font = "12px system-ui, sans-serif"; // as in figures.css
const widthOf = (words) => ruler.measureText(words).width;

function fitted(words, room) {
  let letters = Math.min(words.length, Math.ceil(room / 2));
  while (letters > 1 && widthOf(clipped(words, letters)) > room) letters--;
  return clipped(words, letters);
}

// Round values that span zero and every known end, and a function that puts a value between two pixels.
function axis(values, from, to, steps) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
  const rough = (high - low || 1) / steps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const last = Math.max(first + 1, Math.ceil((high * 1.02) / step));
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
  const [least, most] = [ticks[0], ticks.at(-1)];
  return { ticks, least, most, at: (value) => from + ((to - from) * (value - least)) / (most - least) };
}

function bars(points, width) {
  const [top, height] = [22, 28];
  const room = Math.min(Math.max(...points.map(({ name }) => widthOf(name))), 0.4 * width);
  const left = room + 14;
  const { ticks, least, most, at } = axis(points.flatMap((point) => point.ends), left, width - 18, width > 480 ? 6 : 4);
  const bottom = top + height * points.length;
  const bar = ({ name, words, ends: [value, low, high] }, i) => {
    const y = top + height * (i + 0.5);
    // An open end runs to the edge, and has an arrowhead.
    const end = (known, edge, way) =>
      known === null
        ? draw("path", { class: "whisker open", d: `M${at(edge) - 6 * way} ${y - 4}l${6 * way} 4l${-6 * way} 4` })
        : line("whisker", at(known), y - 4, at(known), y + 4);
    const [x, length] = [at(Math.min(0, value)), Math.abs(at(value) - at(0))];
    return draw(
      "g",
      {},
      draw("title", {}, words),
      text(left - 8, y + 4, "end", fitted(name, room)),
      value !== null && draw("rect", { x, width: length, y: y - 9, height: 18, rx: 2 }),
      line("whisker interval", at(low ?? least), y, at(high ?? most), y),
      end(low, least, -1),
      end(high, most, 1),
    );
  };
  const grid = ticks.map((tick) => [line("grid", at(tick), top - 4, at(tick), bottom), text(at(tick), 12, "middle", short(tick))]);
  return { height: bottom + 2, shapes: [grid, points.map(bar)] };
}

function lines(series, width) {
  const [left, right, top, bottom] = [48, width - 10, 10, 250];
  const points = series.flat().sort((a, b) => a.time - b.time);
  const { ticks, least, most, at } = axis(points.flatMap((point) => point.ends), bottom, top, 5);
  const [first, last] = [points[0], points.at(-1)];
  const x = (point) => left + ((right - left) * (point.time - first.time)) / (last.time - first.time || 1);
  const path = (each, y) => each.map((point) => `${x(point)},${at(y(point.ends))}`).join(" ");
  const one = (each, i) => {
    const lows = path(each, ([, low]) => low ?? least);
    const highs = path(each.toReversed(), ([, , high]) => high ?? most);
    const known = each.filter((point) => point.ends[0] !== null);
    const dot = (point) => draw("circle", { cx: x(point), cy: at(point.ends[0]), r: 3 }, draw("title", {}, point.words));
    return draw(
      "g",
      { class: `series series-${i}` },
      draw("polygon", { points: `${lows} ${highs}` }),
      draw("polyline", { points: path(known, ([value]) => value) }),
      known.length <= 60 && known.map(dot),
    );
  };
  const middle = points[points.length >> 1];
  const roomy = Math.min(x(middle) - left, right - x(middle)) > 1.6 * widthOf(middle.when);
  const dates = [[first, "start"], ...(roomy ? [[middle, "middle"]] : []), [last, "end"]];
  const grid = ticks.map((tick) => [line("grid", left, at(tick), right, at(tick)), text(left - 6, at(tick) + 4, "end", short(tick))]);
  return {
    height: bottom + 24,
    shapes: [grid, dates.map(([point, anchor]) => text(x(point), bottom + 18, anchor, point.when)), series.map(one)],
  };
}

function legend(names) {
  const sample = (i) =>
    draw("svg", { class: `series series-${i}`, width: 28, height: 10, "aria-hidden": true }, draw("polyline", { points: "0,5 28,5" }));
  return make("p", { className: "legend" }, names.map((name, i) => make("span", {}, sample(i), name)));
}

// How to draw a column at any width, and what to say beneath it.
function planChart({ columns, rows }, column) {
  const keys = columns.filter(({ interval }) => !interval);
  const write = writer(column, rows.slice(0, MOST_POINTS));
  const nameOf = (row, by) => by.map((key) => keyText(row[key.name], key)).join(", ");
  const point = (row) => {
    const name = nameOf(row, keys) || column.name;
    const { figure, interval } = write(row);
    const found = { name, words: `${name}: ${figure} (${interval})`, ends: ends(row, column) };
    return isUnbounded(found) ? { ...found, ends: [null, null, null] } : found; // such a figure is noise, and is not drawn
  };

  const time = keys.find(isTime);
  const dated = time && rows.length <= MOST_POINTS ? rows.filter((row) => row[time.name] !== null) : [];
  const groups = Map.groupBy(dated, (row) => nameOf(row, keys.filter((key) => key !== time)));
  if (groups.size <= MOST_LINES && dated.length > 2 * groups.size) {
    const timed = (row) => {
      const iso = row[time.name];
      return { ...point(row), when: keyText(iso, time), time: Date.parse(iso.includes("T") ? `${iso}Z` : iso) };
    };
    const series = [...groups.values()].map((group) => group.map(timed).sort((a, b) => a.time - b.time));
    const open = series.flat().some(isOpen) ? " A band that reaches the edge has an end that the data cannot bound." : "";
    return {
      layout: (width) => lines(series, width),
      key: groups.size > 1 && legend([...groups.keys()]),
      caption: `Lines are ${column.name} by ${time.name}, and bands are 95% intervals.${open}`,
    };
  }
  const points = rows.slice(0, MOST_BARS).map(point);
  const extent = rows.length > MOST_BARS ? `, in the first ${MOST_BARS} rows` : "";
  const open = points.some(isOpen) ? " An arrow is an end that the data cannot bound." : "";
  return { layout: (width) => bars(points, width), caption: `Bars are ${column.name}${extent}, and lines are 95% intervals.${open}` };
}

// The figure has `show(rows)`, for the same rows in another order.
export function chart({ columns, rows }) {
  const isKnown = (column) => rows.some((row) => !isUnbounded({ ends: ends(row, column) }));
  const figures = columns.filter((column) => column.interval && isNumeric(column) && isKnown(column));
  if (!figures.length) return null;
  let plan;
  const canvas = picture((width) => ({ ...plan.layout(width), description: `A chart of the table. ${plan.caption}` }));
  const caption = make("figcaption");
  const choice = menu(figures, ({ name }) => name, { onchange: () => show(rows) });

  function show(ordered) {
    rows = ordered;
    plan = planChart({ columns, rows }, choice.chosen());
    canvas.redraw();
    fill(caption, plan.key, soft(plan.caption));
  }

  show(rows);
  return make("figure", { className: "chart", show }, figures.length > 1 && field("Chart of", choice), canvas, caption);
}
