// Builds the page from nodes. No text is ever parsed as markup.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Content[]} content */
function present(content) {
  return content.filter((part) => part !== null && part !== undefined && part !== false);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Content[]} content
 */
export function el(tag, classes = "", ...content) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  element.append(...present(content));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} content
 */
export function svg(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...content);
  return element;
}

/**
 * @param {Element} parent
 * @param {Content[]} content
 */
export function fill(parent, ...content) {
  parent.replaceChildren(...present(content));
}

/**
 * @param {string} classes
 * @param {() => void} act
 * @param {Content[]} content
 */
export function button(classes, act, ...content) {
  const element = el("button", classes, ...content);
  element.type = "button";
  element.addEventListener("click", act);
  return element;
}

/**
 * Buttons of which one is pressed.
 * @param {string[]} labels
 * @param {string} chosen
 * @param {(label: string) => void} choose
 */
export function toggle(labels, chosen, choose) {
  /** @param {string} label */
  const press = (label) => {
    for (const one of buttons) one.ariaPressed = String(one.textContent === label);
  };
  const buttons = labels.map((label) =>
    button(
      "",
      () => {
        press(label);
        choose(label);
      },
      label,
    ),
  );
  press(chosen);
  return el("div", "toggle", ...buttons);
}

/**
 * @param {string} title
 * @param {Content[]} rest
 */
export function cardHead(title, ...rest) {
  return el("div", "card-head", el("h2", "", title), ...rest);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} detail
 * @param {string} tone
 */
export function tile(label, value, detail = "", tone = "") {
  return el("div", "tile", el("div", "label", label), el("div", `value ${tone}`, value, el("small", "", detail)));
}

/** @param {number} fraction */
export function meter(fraction) {
  const element = el("span", "meter");
  element.style.setProperty("--part", `${100 * Math.min(1, Math.abs(fraction) || 0)}%`);
  return element;
}

/**
 * Makes an element one of a list's items, which are reached by the arrow keys.
 * @template {HTMLElement} Item
 * @param {Item} element
 * @param {() => void} act
 */
export function item(element, act) {
  element.tabIndex = -1;
  element.classList.add("item");
  element.addEventListener("click", act);
  return element;
}

/**
 * Makes a list one stop of the Tab key, with arrows to move among its items and Enter to open one.
 * @template {HTMLElement} List
 * @param {List} list
 */
export function arrowKeys(list) {
  const items = () => /** @type {HTMLElement[]} */ ([...list.querySelectorAll(".item")]);
  list.tabIndex = 0;
  list.addEventListener("keydown", (event) => {
    const all = items();
    const at = all.indexOf(/** @type {HTMLElement} */ (event.target));
    const start = Math.max(
      0,
      all.findIndex((one) => one.classList.contains("chosen")),
    );
    /** @type {Record<string, number | undefined>} */
    const goals = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 };
    const goal = goals[event.key];
    if (goal !== undefined) focusInView(all[at < 0 && event.key.startsWith("Arrow") ? start : goal]);
    else if (event.key === "Enter" && at >= 0) all[at].click();
    else return;
    event.preventDefault();
  });
  return list;
}

/**
 * Shows a tooltip near a point of the window.
 * @param {{clientX: number, clientY: number}} point
 * @param {Content[]} content
 */
export function showTip({ clientX, clientY }, ...content) {
  const tip = byId("tip");
  fill(tip, ...content);
  tip.hidden = false;
  const below = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? clientY + 18 : clientY - tip.offsetHeight - 12}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}

/** Makes the bar's button switch between light and dark. */
export function offerThemes() {
  byId("theme").addEventListener("click", () => {
    const root = document.documentElement;
    const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
    root.dataset.theme = isDark ? "light" : "dark";
  });
}

/**
 * Moves the focus, and scrolls no more than it takes to see it.
 * @param {HTMLElement | null | undefined} element
 */
export function focusInView(element) {
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "nearest", inline: "start" });
}

/**
 * @param {Record<string, string>} titles Each column's classes, by its title.
 * @param {HTMLElement} body
 */
export function tableOf(titles, body) {
  const heads = Object.entries(titles).map(([title, classes]) => el("th", classes, title));
  const table = el("table", "", el("thead", "", el("tr", "", ...heads)), body);
  fitNumbers(body);
  return table;
}

/**
 * Widens the columns of a table so that no number in its body is cut off. Call it whenever the rows change.
 * @param {HTMLElement} body
 */
export function fitNumbers(body) {
  const rows = [...body.children];
  for (const head of body.closest("table")?.querySelectorAll("th") ?? []) {
    if (!head.matches(".number:not(.changes)")) continue;
    const digits = rows.reduce((most, row) => Math.max(most, row.children[head.cellIndex].textContent.length), 0);
    head.style.setProperty("--fit", `calc(${1.1 * digits}ch + 16px)`);
  }
}

/**
 * Calls `draw` once the element is laid out, and whenever its width changes.
 * @param {HTMLElement} element
 * @param {() => void} draw
 */
export function onResize(element, draw) {
  const watcher = new ResizeObserver(() => {
    if (!element.isConnected) watcher.disconnect();
    else if (element.clientWidth > 0) draw();
  });
  watcher.observe(element);
}

/** @param {KeyboardEvent} event */
export function isTyping({ target }) {
  return target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
}
