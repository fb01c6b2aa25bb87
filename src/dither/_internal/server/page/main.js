// Signing in, and the path from a query through its preview to a release. Only a previewed request can be released.

import { amount, byId, fill, link, list, make, save, soft } from "./elements.js";
import { showBudget, showHistory, showTables } from "./panels.js";
import { resultTable } from "./results.js";
import * as service from "./service.js";

// The words that DuckDB does not take as a bare name, of those that a column is likely to have.
const RESERVED = /^(all|and|any|as|at|by|case|check|column|default|desc|end|from|group|in|is|left|limit|not|offset|on|or|order|primary|right|select|show|table|to|union|unique|when|where|window|with)$/i;
let schema, budget, releases;

const quoted = (name) => (/^[a-z_]\w*$/i.test(name) && !RESERVED.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
const accuracy = (label) => label.accuracy.map((item) => [make("b", {}, item.column), `: ${item.description}`]);

function request() {
  return {
    sql: byId("sql").value,
    [schema.currency]: byId("amount").value.trim().replace(",", "."),
    during: byId("during").value.trim() || null,
    each: byId("each").checked,
    fresh: byId("fresh").checked,
  };
}

function signOut(reason) {
  sessionStorage.removeItem("token");
  for (const id of ["plan", "result", "problem", "history", "tables", "gauges"]) fill(id);
  byId("ask").reset();
  byId("label-box").close();
  byId("desk").hidden = byId("account").hidden = true;
  byId("door").hidden = false;
  fill("door-problem", reason);
  byId("token").focus();
}

// One thing at a time, so that a second click cannot pay twice.
async function attempt(doing, action) {
  if (!byId("busy").hidden) return;
  fill("problem");
  fill("busy", doing);
  try {
    await action();
  } catch (error) {
    if (error.kind === "token" || byId("desk").hidden) signOut(error.message);
    else {
      fill("problem", error.message);
      byId("problem").scrollIntoView({ block: "nearest" });
    }
  } finally {
    fill("busy");
  }
}

async function readHistory(before) {
  const page = await service.json(`releases?limit=20${before ? `&before=${before}` : ""}`);
  releases = [...(before ? releases : []), ...page.releases];
  showHistory(releases, recall, showLabel);
  byId("earlier").hidden = !page.more;
}

async function refresh() {
  [budget] = await Promise.all([service.json("budget"), readHistory()]);
  showBudget(budget);
}

function forgetPlan() {
  fill("plan");
  showBudget(budget);
}

function insert(name) {
  const box = byId("sql");
  box.setRangeText(quoted(name), box.selectionStart, box.selectionEnd, "end");
  box.focus();
  forgetPlan();
}

async function signIn() {
  schema = await service.json("schema");
  await refresh();
  const { currency, period, tables, unit } = schema;
  byId("promise").textContent = `Answers carry noise that protects each ${unit}${period ? `, one ${period} at a time` : ""}.`;
  byId("who").textContent = budget.analyst.name;
  byId("currency").textContent = currency === "rho" ? "Rho" : "Epsilon";
  byId("amount").value = Number((budget.analyst.allowance[currency] / 10).toPrecision(1));
  byId("sql").value = `SELECT COUNT(*) AS n FROM ${quoted(tables.find((table) => !table.public).name)}`;
  byId("during-box").hidden = !tables.some((table) => table.time);
  byId("during").required = Boolean(period);
  byId("each-box").hidden = !period;
  byId("each-name").textContent = `Each ${period} apart`;
  showTables(schema, insert);
  byId("door").hidden = true;
  byId("desk").hidden = byId("account").hidden = false;
}

async function preview() {
  const asked = request();
  forgetPlan();
  const { cost, label, refusal, stored, verdict } = await service.json("plans", asked);
  if (JSON.stringify(asked) !== JSON.stringify(request())) return;
  const price = stored ? 0 : cost[cost.currency];
  const words = stored ? "Show the stored answer" : `Release it for ${cost.currency} ${amount(price)}`;
  const onclick = () => attempt("Measuring…", () => release(asked));
  fill(
    "plan",
    make("h3", {}, verdict),
    !stored && [soft("Expected accuracy", "p"), list([...accuracy(label), ...label.notes])],
    !refusal && make("p", {}, make("button", { id: "release", className: "main", onclick }, words)),
  );
  showBudget(budget, refusal ? 0 : price);
}

async function release(asked) {
  forgetPlan();
  byId("fresh").checked = false;
  try {
    showResult(await service.json("releases", asked));
  } finally {
    await refresh();
  }
}

function showResult({ release, reused, tables, label }) {
  const cost = label.guarantee;
  const download = (name) =>
    attempt("Fetching…", async () => {
      const rows = await service.text(`releases/${release}/rows.csv?table=${encodeURIComponent(name)}`);
      save(`release-${release}-${name}.csv`, "text/csv", rows);
    });
  const several = tables.length > 1;
  fill(
    "result",
    make("h2", {}, release ? `Release ${release}` : "From public tables"),
    make("p", { className: "text" }, make("code", {}, label.request)),
    release && make(
      "div",
      { className: "options" },
      soft(reused ? `Stored on ${label.date.slice(0, 10)}, and free.` : `It cost ${cost.currency} ${amount(cost[cost.currency])}.`),
      link("Label", () => showLabel(release)),
      tables.map(({ name }) => link(`Download ${several ? name : ""} as CSV`, () => download(name))),
    ),
    tables.flatMap((table) => [several && make("h3", {}, table.name), ...resultTable(table)]),
    soft(list([...accuracy(label), ...label.notes]), "div"),
  );
  byId("result").scrollIntoView({ block: "nearest" });
}

function recall(number) {
  attempt("Fetching…", async () => showResult(await service.json(`releases/${number}`)));
}

function showLabel(number) {
  attempt("Fetching…", async () => {
    const page = await service.text(`releases/${number}/label.html`);
    byId("label").srcdoc = page;
    byId("label-save").onclick = () => save(`label-${number}.html`, "text/html", page);
    byId("label-box").showModal();
  });
}

byId("door").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  byId("door").reset();
  attempt("Signing in…", signIn);
};
byId("ask").onsubmit = (event) => {
  event.preventDefault();
  attempt("Planning…", preview);
};
byId("ask").oninput = forgetPlan;
byId("sql").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("ask").requestSubmit();
};
byId("earlier").onclick = () => attempt("Fetching…", () => readHistory(releases.at(-1).release));
byId("leave").onclick = () => signOut();
byId("label-close").onclick = () => byId("label-box").close();

if (sessionStorage.getItem("token")) attempt("Signing in…", signIn);
else signOut();
