// What a query would cost and give, before anything is spent. A paying button exists only here. It sends the request
// that was previewed, with the cost that was shown, and the service refuses to charge more.

import { button, fill, link, make, soft } from "./elements.js";
import { createForecast, expectation } from "./forecast.js";
import { amount } from "./numbers.js";

const SETTLE_MILLISECONDS = 250;
const COST_CHANGED = "The cost has changed since the preview. Nothing was spent. This is what it would cost now.";
const DATA_CHANGED = "The data has changed since this was last asked. Nothing was spent. A new answer must be paid for.";

export function createPreview({ part, service, schema, form, attempt, release, buildFree, onPrice }) {
  const { currency } = schema;
  let version = 0; // goes up whenever what is on show stops being what is asked
  let forecast = null;
  let timer;

  function withdraw() {
    version++;
    clearTimeout(timer);
    for (const offer of part.offers.children) offer.disabled = true;
    fill(part.changed);
    onPrice(0);
  }

  function close() {
    withdraw();
    forecast = null;
    for (const element of [part.cautions, part.forecast, part.expected, part.offers]) fill(element);
    part.preview.hidden = true;
  }

  // `remark` says why the analyst is being asked again.
  async function plan(fresh, remark) {
    withdraw();
    const [asked, request] = [version, { ...form.request(), fresh }];
    const action = async () => {
      const planned = await service.json("plans", request).catch((error) => {
        if (asked !== version) return;
        for (const element of [part.verdict, part.expected, part.offers]) fill(element);
        part.preview.hidden = !forecast;
        throw error;
      });
      if (asked !== version) return;
      if (planned.needs_fresh && !fresh) return plan(true, DATA_CHANGED);
      show(planned, request, remark);
      if (planned.can_try && !planned.expected && !planned.stored) await showTried(request[currency], asked);
    };
    await attempt("Planning…", action, request);
  }

  // Trials on the copy take a moment. Paying waits for them, since they may warn of an empty answer.
  async function showTried(cost, asked) {
    const offers = [...part.offers.children];
    for (const offer of offers) offer.disabled = true;
    if (!forecast.point(cost)) fill(part.expected, soft("Trying it on the synthetic copy…", "p"));
    const words = await forecast.expected(cost).then(expectation, (error) => soft(`There is no forecast. ${error.message}`, "p"));
    if (asked !== version) return;
    fill(part.expected, words);
    for (const offer of offers) offer.disabled = false;
  }

  async function pay(request, { max_cost }) {
    close();
    const asked = version;
    const action = async () => {
      try {
        await release({ ...request, max_cost });
      } catch (error) {
        if (error.kind !== "cost" || asked !== version) throw error;
        await plan(request.fresh, COST_CHANGED);
        part.changed.focus();
      }
    };
    await attempt("Measuring…", action, request);
  }

  function show(planned, request, remark) {
    const { can_try, cautions, cost, covers, expected, free_from, refusal, stored, verdict } = planned;
    const price = planned.max_cost[0] === "0" ? 0 : cost[cost.currency];
    const free = stored ? "Show the stored answer" : "Show the answer, free";
    const words = price ? `Release it for ${cost.currency} ${amount(price)}` : free;
    const again = () => plan(true).then(() => part.previewTitle.focus());
    part.preview.hidden = false;
    fill(part.changed, remark);
    fill(part.cautions, cautions.map((caution) => make("p", { className: "caution" }, caution)));
    const eachPeriod = schema.period && price && !refusal ? `, and each ${schema.period} of that is charged the whole cost` : "";
    fill(part.verdict, verdict, covers && ` It reads ${covers}${eachPeriod}.`);
    part.verdict.className = refusal ? "problem" : "";
    if (expected || stored || !can_try) fill(part.expected, expected && expectation(expected));
    const isBuildable = free_from && !stored;
    fill(
      part.offers,
      isBuildable && button(`Build it from release ${free_from}, free`, () => buildFree(request, free_from), { className: "main" }),
      !refusal && button(words, () => pay(request, planned), { id: "release", className: isBuildable ? "" : "main" }),
      stored && link("Preview a new answer instead", again),
    );
    onPrice(refusal ? 0 : price);
    if ((expected || (can_try && !stored)) && !forecast) {
      const { [currency]: _, fresh, ...question } = request;
      forecast = createForecast({ element: part.forecast, service, question, currency, attempt, onCost: form.setCost });
    }
    forecast?.point(request[currency]);
  }

  return {
    close,
    async open() {
      const planning = plan(false);
      const asked = version;
      await planning;
      if (part.preview.hidden || (asked !== version && part.changed.hidden)) return;
      part.previewTitle.focus({ preventScroll: true });
      part.preview.scrollIntoView({ block: "nearest" });
    },
    // The forecast answers at once. The button waits for the service's own price.
    reprice() {
      withdraw();
      if (part.preview.hidden) return;
      const point = forecast?.point(form.request()[currency]);
      if (point) fill(part.expected, expectation(point));
      part.verdict.className = "";
      fill(part.verdict, "Working out the cost…");
      timer = setTimeout(() => plan(false), SETTLE_MILLISECONDS);
    },
  };
}
