// One sign-in's workspace: it joins the query form, the preview, the answer and the account.

import { watchAccount } from "./account.js";
import { showAnswer } from "./answer.js";
import { fill, save } from "./elements.js";
import { createForm } from "./form.js";
import { createPreview } from "./preview.js";
import { quoted } from "./sql.js";
import { showTables } from "./tables.js";
import { showWords } from "./words.js";

export function openWorkspace({ part, service, signal, schema, budget }) {
  const underway = [];
  let lastWanted = 0;

  // Says what is being done, and shows a failure: beside the query if `request` is given and at fault.
  async function attempt(doing, action, request) {
    fill(part.trouble);
    underway.push(doing);
    part.busy.textContent = doing;
    try {
      await action();
    } catch (error) {
      if (request && error.kind === "input") form.refuse(request, error.failure);
      else {
        fill(part.trouble, error.message);
        part.trouble.scrollIntoView({ block: "nearest" });
      }
    } finally {
      underway.splice(underway.indexOf(doing), 1);
      part.busy.textContent = underway.at(-1) ?? "";
    }
  }

  const download = (path, body) => attempt("Fetching the file…", async () => save(await service.file(path, body)));
  const show = (answer, request) => showAnswer(part.result, answer, request, { download, showLabel });

  // Of the free answers that are on their way, only the last that was asked for is shown.
  function fetchFree(doing, path, request) {
    const wanted = ++lastWanted;
    const action = async () => {
      const answer = await service.json(path, request);
      if (wanted === lastWanted) show(answer, request);
    };
    return attempt(doing, action, request);
  }

  function showLabel(number) {
    attempt("Fetching the label…", async () => {
      const page = await service.text(`releases/${number}/label.html`);
      part.label.srcdoc = page;
      part.labelSave.onclick = () => save(new File([page], `label-${number}.html`, { type: "text/html" }));
      part.labelBox.showModal();
    });
  }

  async function release(request) {
    try {
      show(await service.json("releases", request), request);
    } finally {
      account.announce();
    }
  }

  const buildFree = ({ sql }, number) => fetchFree("Building the table…", "releases", { sql, from_release: number, max_cost: 0 });

  const form = createForm({
    part,
    schema,
    budget,
    signal,
    onEdit: () => preview.close(),
    onCost: () => preview.reprice(),
    onSubmit: (request) => (request.from_release ? buildFree(request, request.from_release) : preview.open()),
    onTrial: (request) => fetchFree("Trying it on the copy…", "trials", request),
  });
  const account = watchAccount({
    part,
    service,
    signal,
    budget,
    attempt,
    onBooks: form.setBooks,
    onReleases: form.suggestDays,
    actions: { showLabel, edit: form.load, recall: (number) => fetchFree("Fetching the answer…", `releases/${number}`) },
  });
  const preview = createPreview({ part, service, schema, form, attempt, release, buildFree, onPrice: account.showPrice });

  const listTables = () => showTables(part.tables, schema, part.search.value, (name) => form.insert(quoted(name)));
  part.search.oninput = listTables;
  part.labelClose.onclick = () => part.labelBox.close();
  const span = schema.period ? `, one ${schema.period} at a time` : "";
  part.promise.textContent = `Answers carry noise that protects each ${schema.noun}${span}.`;
  showWords(part.words, schema);
  listTables();
  form.focus();
}
