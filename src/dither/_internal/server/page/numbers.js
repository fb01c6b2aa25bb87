// Writing figures and intervals.

export const amount = (value) => String(Number(value.toPrecision(6)));
export const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 }).format;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const isNumeric = (column) => column.type === "integer" || column.type === "number";
export const isTime = (column) => column.type === "date" || column.type === "timestamp";
export const clipped = (words, most) => (words.length > most ? `${words.slice(0, most - 1)}…` : words);

// A midnight is written as its day, and the edge of a band without the dust of binary arithmetic.
export function keyText(value, column) {
  if (value === null) return "(none)";
  if (isTime(column)) return value.replace(/T00:00:00$/, "").replace("T", " ");
  return String(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(15)) : value);
}

// An estimate and the ends of its interval. An end that is open is null.
export function ends(row, column) {
  const cells = [row[column.name], row[`${column.name}_low`], row[`${column.name}_high`]];
  return cells.map((cell) => (cell === null || !isNumeric(column) ? cell : Number(cell)));
}

// As many decimals as the column's typical margin can support.
function decimals(column, rows) {
  const all = rows.map((row) => ends(row, column));
  const widths = all.filter(([, low, high]) => low !== null && high !== null && high > low).map(([, low, high]) => high - low);
  const largest = Math.max(0, ...all.map(([value]) => Math.abs(value)));
  const isExact = all.some(([, low, high]) => low !== null && low === high);
  const typical = widths.sort((a, b) => a - b)[widths.length >> 1] ?? (isExact ? largest / 100 : 2 * largest);
  if (column.type === "integer" || !typical) return 0;
  return Math.min(12, Math.max(0, 1 - Math.floor(Math.log10(typical / 2))));
}

// Returns a function from a row to its figure and its interval, in words. Intervals are rounded outwards.
export function writer(column, rows) {
  const digits = isNumeric(column) ? decimals(column, rows) : 0;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
  const format = (roundingMode) =>
    isNumeric(column) ? new Intl.NumberFormat("en", { ...options, roundingMode }).format : (value) => keyText(value, column);
  const [down, nearest, up] = ["floor", "halfEven", "ceil"].map(format);
  const between = (low, high) => {
    if (low === null) return high === null ? "could be anything" : `at most ${up(high)}`;
    return high === null ? `at least ${down(low)}` : `${down(low)} to ${up(high)}`;
  };
  return (row) => {
    const [value, low, high] = ends(row, column);
    return { figure: value === null ? "unknown" : nearest(value), interval: between(low, high) };
  };
}
