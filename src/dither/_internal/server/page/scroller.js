// A box for a table that may not fit. It says how many columns and rows are out of sight.

import { fill, link, make, soft } from "./elements.js";
import { counted } from "./numbers.js";

export function scroller(table, name) {
  const box = make("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: name }, table);
  const turn = (way) => () => box.scrollBy({ left: way * box.clientWidth * 0.7 });
  const [back, on] = [link("", turn(-1)), link("", turn(1))];
  const signs = make("div", { className: "more", hidden: true }, back, on);
  const below = soft("", "div");
  below.classList.add("below");

  function update() {
    const { left, right, bottom } = box.getBoundingClientRect();
    const heads = [...table.querySelectorAll("thead th")].map((head) => head.getBoundingClientRect());
    const before = heads.filter((head) => head.left < left - 1).length;
    const after = heads.filter((head) => head.right > right + 1).length;
    const unseen = [...table.rows].filter((row) => row.getBoundingClientRect().bottom > bottom + 1).length;
    below.textContent = unseen ? `${counted(unseen, "more row")} below` : "";
    const focused = document.activeElement;
    fill(back, before > 0 && `← ${counted(before, "more column")}`);
    fill(on, after > 0 && `${counted(after, "more column")} →`);
    signs.hidden = !before && !after;
    box.classList.toggle("cut", after > 0);
    if (signs.contains(focused) && focused.hidden) box.focus();
  }

  box.onscroll = update;
  new ResizeObserver(() => requestAnimationFrame(update)).observe(box);
  return make("div", { className: "scroller" }, signs, box, below);
}
