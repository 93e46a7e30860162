// The flame graph. Only boxes that are wide enough to see at the present zoom are in the document.

import { button, byId, cardHead, el, fill, hideTip, showTip, toggle } from "./dom.js";
import { amount, growth, moduleLabel, percent, shortName, signed } from "./format.js";
import { choose, hueOf, isFound, measure, moduleOf, nameOf, on, state } from "./state.js";

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 2;
const NARROWEST_LABEL = 26;

/** @param {Flame} flame */
function growTree({ weight, base, boxes }) {
  /** @type {FlameNode} */
  const root = { id: null, depth: 0, start: 0, weight, base, inlined: false, parent: null, children: [] };
  const path = [root];
  for (const [id, depth, weight, base, inlined] of boxes) {
    const parent = path[depth];
    const before = parent.children.at(-1);
    const start = before ? before.start + before.weight : parent.start;
    path[depth + 1] = { id, depth: depth + 1, start, weight, base, inlined: inlined === 1, parent, children: [] };
    parent.children.push(path[depth + 1]);
  }
  return root;
}

/**
 * The weight under boxes that the search finds, each stack counted once.
 * @param {FlameNode} node
 * @returns {number}
 */
function foundWeight(node) {
  if (node.id !== null && isFound(node.id)) return node.weight;
  return node.children.reduce((sum, child) => sum + foundWeight(child), 0);
}

/** @param {FlameNode} node */
function boxLabel({ id }) {
  if (id === null) return "all";
  return nameOf(id) === "[unknown]" ? `[unknown] in ${moduleOf(id)}` : shortName(nameOf(id));
}

/** @param {string} name */
function scatter(name) {
  let hash = 7;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 1009;
  return hash / 1009 - 0.5;
}

class FlameGraph {
  /** @type {Map<FlameNode, HTMLElement>} */
  boxes = new Map();
  /** @type {WeakMap<EventTarget, FlameNode>} */
  nodes = new WeakMap();
  canvas = el("div", "flame-canvas");
  status = el("span", "hint");
  reset = button("quiet", () => this.zoomTo(this.root), "Zoom out");
  leavesFirst = false;
  byChange = measure().diff !== null;

  /** @param {{down: Flame, up: Flame}} flames */
  constructor(flames) {
    this.flames = flames;
    this.root = growTree(flames.down);
    this.zoomed = this.root;
    this.canvas.addEventListener("click", (event) => this.with(event, (node) => this.open(node)));
    this.canvas.addEventListener("keydown", (event) => this.with(event, (node) => this.press(event, node)));
    this.canvas.addEventListener("mousemove", (event) => {
      hideTip();
      this.with(event, (node) => this.describe(node, event));
    });
    this.canvas.addEventListener("mouseleave", hideTip);
    this.canvas.addEventListener("focusout", hideTip);
  }

  /**
   * @param {Event} event
   * @param {(node: FlameNode) => void} act
   */
  with({ target }, act) {
    const node = target && this.nodes.get(target);
    if (node) act(node);
  }

  controls() {
    const order = toggle(["Top down", "Bottom up"], "Top down", (label) => {
      this.leavesFirst = label === "Bottom up";
      this.root = growTree(this.leavesFirst ? this.flames.up : this.flames.down);
      this.zoomed = this.root;
      this.draw();
    });
    const colours = toggle(["Change", "Module"], "Change", (label) => {
      this.byChange = label === "Change";
      this.draw();
    });
    return [this.status, this.reset, this.byChange && colours, order];
  }

  draw() {
    const { zoomed } = this;
    const pixelsPerWeight = this.canvas.clientWidth / zoomed.weight;
    const shown = [zoomed];
    for (const node of shown) {
      shown.push(...node.children.filter((child) => child.weight * pixelsPerWeight >= NARROWEST_BOX));
    }
    const rows = shown[shown.length - 1].depth + 1;
    for (let above = zoomed.parent; above; above = above.parent) shown.push(above);
    const largestChange = shown.reduce((most, node) => Math.max(most, Math.abs(node.weight - node.base)), 0);
    this.boxes = new Map(shown.map((node) => [node, this.box(node, pixelsPerWeight, largestChange)]));
    this.canvas.style.height = `${rows * ROW_HEIGHT}px`;
    this.canvas.replaceChildren(...this.boxes.values());
    this.reset.hidden = zoomed === this.root;
    this.mark();
  }

  /**
   * @param {FlameNode} node
   * @param {number} pixelsPerWeight
   * @param {number} largestChange
   */
  box(node, pixelsPerWeight, largestChange) {
    const { zoomed } = this;
    const isAbove = node.depth < zoomed.depth;
    const label = node.weight * pixelsPerWeight >= NARROWEST_LABEL && boxLabel(node);
    const box = el("div", `box${isAbove ? " above" : ""}${node.inlined ? " inlined" : ""}`, label);
    box.role = "button";
    box.tabIndex = node === zoomed ? 0 : -1;
    box.ariaLabel = `${boxLabel(node)}, ${percent(node.weight, this.root.weight)}`;
    box.style.top = `${node.depth * ROW_HEIGHT}px`;
    box.style.left = isAbove ? "0" : `${(100 * (node.start - zoomed.start)) / zoomed.weight}%`;
    box.style.width = isAbove ? "100%" : `${(100 * node.weight) / zoomed.weight}%`;
    if (this.byChange) {
      box.classList.add(node.weight >= node.base ? "grew" : "shrank");
      box.style.setProperty("--part", `${100 * (Math.abs(node.weight - node.base) / largestChange || 0) ** 0.7}%`);
    } else if (node.id !== null) {
      box.classList.add("tinted");
      box.style.setProperty("--hue", String(hueOf(node.id) + 26 * scatter(nameOf(node.id))));
    }
    this.nodes.set(box, node);
    return box;
  }

  mark() {
    for (const [{ id }, box] of this.boxes) {
      box.classList.toggle("chosen", id !== null && id === state.chosen);
      box.classList.toggle("found", state.search !== "" && id !== null && isFound(id));
    }
    this.canvas.classList.toggle("searching", state.search !== "");
    const legend = this.byChange ? "red grew, blue shrank" : "";
    this.status.textContent = state.search ? `${percent(foundWeight(this.root), this.root.weight)} found` : legend;
  }

  /** @param {FlameNode} node */
  zoomTo(node) {
    this.zoomed = node;
    this.draw();
    this.boxes.get(node)?.focus();
  }

  /**
   * An inlined function opens where it was inlined.
   * @param {FlameNode} node
   */
  open(node) {
    this.zoomTo(node);
    /** @type {FlameNode | null | undefined} */
    let host = node;
    while (host?.inlined)
      host = this.leavesFirst ? host.children.toSorted((a, b) => b.weight - a.weight)[0] : host.parent;
    if (node.id !== null) choose(host?.id ?? node.id, node.inlined ? { inlined: nameOf(node.id) } : {});
  }

  /**
   * @param {KeyboardEvent} event
   * @param {FlameNode} node
   */
  press(event, node) {
    const row = [...this.boxes.keys()].filter((other) => other.depth === node.depth);
    /** @type {Record<string, (() => void) | undefined>} */
    const acts = {
      ArrowUp: () => this.moveTo(node.parent),
      ArrowDown: () =>
        this.moveTo(node.children.toSorted((a, b) => b.weight - a.weight).find((child) => this.boxes.has(child))),
      ArrowLeft: () => this.moveTo(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.moveTo(row[row.indexOf(node) + 1]),
      Enter: () => this.open(node),
      Escape: () => this.zoomTo(this.root),
    };
    if (acts[event.key]) event.preventDefault();
    acts[event.key]?.();
  }

  /** @param {FlameNode | null | undefined} node */
  moveTo(node) {
    const box = node && this.boxes.get(node);
    if (!box) return;
    box.focus();
    const { left, top } = box.getBoundingClientRect();
    this.describe(node, { clientX: left, clientY: top + 6 });
  }

  /**
   * @param {FlameNode} node
   * @param {{clientX: number, clientY: number}} point
   */
  describe({ id, weight, base, inlined }, point) {
    showTip(
      point,
      el("div", "name", id === null ? "all" : nameOf(id)),
      el("div", "", el("b", "", amount(weight)), ` · ${percent(weight, this.root.weight)}`, inlined && " · inlined"),
      measure().diff && el("div", "", `${signed(weight - base)} against the base ${growth(base, weight)}`),
      id !== null && moduleLabel(id),
    );
  }
}

/** @type {FlameGraph | null} */
let graph = null;

function drawFlame() {
  const { flames } = measure();
  if (typeof flames === "string") {
    graph = null;
    fill(byId("flame"), cardHead("Flame graph"), el("p", "empty", flames));
    return;
  }
  graph = new FlameGraph(flames);
  const notes = flames.notes.map((note) => el("p", "note", note));
  fill(byId("flame"), cardHead("Flame graph", ...graph.controls()), ...notes, el("div", "flame-scroll", graph.canvas));
  graph.draw();
}

on("measure", drawFlame);
on("chosen", () => graph?.mark());
on("search", () => graph?.mark());
addEventListener("resize", () => graph?.draw());
