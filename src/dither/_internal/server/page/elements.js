// Making elements. Text only ever becomes a text node, so no value from the data or a request is read as markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function fill(id, ...children) {
  const shown = children.flat().filter(Boolean);
  byId(id).replaceChildren(...shown);
  byId(id).hidden = !shown.length;
}

export const soft = (words, tag = "span") => make(tag, { className: "soft" }, words);
export const link = (words, onclick) => make("button", { type: "button", className: "link", onclick }, words);
export const list = (items) => items.length > 0 && make("ul", {}, items.map((item) => make("li", {}, item)));
export const amount = (value) => String(Number(value.toPrecision(6)));

export function save(name, type, content) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
