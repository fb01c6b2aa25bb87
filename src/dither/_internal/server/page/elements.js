// Making elements. Text only ever becomes a text node, so no value from the data or a request is read as markup.

const present = (children) => children.flat(Infinity).filter(Boolean);

// A name with a hyphen, such as aria-label, is set as an attribute.
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...present(children));
  return element;
}

export function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

// An element with nothing in it is hidden.
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  element.hidden = !element.childNodes.length;
}

// The elements under `root` that have an id, as `part.duringBox` for #during-box.
export function partsOf(root) {
  const camelCase = (id) => id.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries([...root.querySelectorAll("[id]")].map((element) => [camelCase(element.id), element]));
}

export const soft = (words, tag = "span") => make(tag, { className: "soft" }, words);
export const button = (words, onclick, properties) => make("button", { type: "button", onclick, ...properties }, words);
export const link = (words, onclick, properties) => button(words, onclick, { className: "link", ...properties });
export const list = (items) => items.length > 0 && make("ul", {}, items.map((item) => make("li", {}, item)));
export const field = (words, control) => make("label", { className: "field" }, make("span", {}, words), control);

// A list to choose from. `chosen()` gives the item.
export function menu(items, nameOf, properties) {
  const options = items.map((item) => make("option", {}, nameOf(item)));
  const select = make("select", properties, options);
  select.chosen = () => items[select.selectedIndex];
  return select;
}

// A picture that is drawn at the width that it is given, so that its text keeps its size. `layout(width)` gives
// {height, shapes, description}.
export function picture(layout) {
  const canvas = make("div", { className: "canvas" });
  let width = 0;
  canvas.redraw = () => {
    if (!width) return;
    const { height, shapes, description } = layout(width);
    canvas.replaceChildren(draw("svg", { width, height, role: "img", "aria-label": description }, shapes));
  };
  new ResizeObserver(() => {
    if (canvas.clientWidth === width) return;
    width = canvas.clientWidth;
    requestAnimationFrame(canvas.redraw);
  }).observe(canvas);
  return canvas;
}

export const svgText = (x, y, anchor, words) => draw("text", { x, y, "text-anchor": anchor }, words);
export const svgLine = (kind, x1, y1, x2, y2) => draw("line", { class: kind, x1, y1, x2, y2 });

export function save(file) {
  const href = URL.createObjectURL(file);
  make("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}
