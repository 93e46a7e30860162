// The flame graph. Only boxes that are wide enough to see at the present zoom are in the document.

import { button, byId, cardHead, el, fill, focusInView, hideTip, showTip, toggle } from "./dom.js";
import { amount, displayName, moduleLabel, percent, signed } from "./format.js";
import { count, growth } from "./numbers.js";
import { announce, choose, figures, hueOf, isFound, nameOf, on, state } from "./state.js";
import {
  follow,
  growTree,
  heaviestChild,
  holdsFound,
  isBundle,
  layOut,
  pathTo,
  selectedTree,
  weightFound,
} from "./tree.js";

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 3;
const NARROWEST_LABEL = 26;

/** @param {FlameNode} node */
function boxLabel({ id, parent, children }) {
  if (id === null) return parent ? `${count(children.length)} narrower` : "all";
  return displayName(id);
}

/** @param {string} name */
function scatter(name) {
  let hash = 7;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 1009;
  return hash / 1009 - 0.5;
}

class FlameGraph {
  /** @type {FlameBox[]} */
  layout = [];
  /** @type {Map<FlameNode, HTMLElement>} */
  boxes = new Map();
  /** @type {WeakMap<EventTarget, FlameNode>} */
  nodes = new WeakMap();
  canvas = el("div", "flame-canvas");
  status = el("span", "hint");
  reset = button("quiet", () => this.zoomOut(), "Zoom out");
  byChange = figures().diff !== null;

  /** @param {{down: Flame, up: Flame}} flames */
  constructor(flames) {
    this.flames = flames;
    this.root = this.grow();
    this.zoomed = follow(this.root, state.zoom);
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

  grow() {
    const { sums } = figures();
    return sums
      ? selectedTree(sums, state.leavesFirst)
      : growTree(state.leavesFirst ? this.flames.up : this.flames.down);
  }

  controls() {
    const order = toggle(["Top down", "Bottom up"], state.leavesFirst ? "Bottom up" : "Top down", (label) => {
      Object.assign(state, { leavesFirst: label === "Bottom up", zoom: "" });
      announce("moved");
      this.root = this.grow();
      this.zoomed = this.root;
      this.canvas.style.minHeight = "";
      this.draw();
    });
    const colours = toggle(["Change", "Module"], "Change", (label) => {
      this.byChange = label === "Change";
      this.draw();
    });
    return [this.status, this.reset, this.byChange && colours, order];
  }

  draw() {
    this.layout = layOut(this.zoomed, NARROWEST_BOX / this.canvas.clientWidth);
    const largestChange = this.layout.reduce((most, { node }) => Math.max(most, Math.abs(node.weight - node.base)), 0);
    const narrowestLabel = NARROWEST_LABEL / this.canvas.clientWidth;
    this.boxes = new Map(this.layout.map((placed) => [placed.node, this.box(placed, narrowestLabel, largestChange)]));
    this.canvas.style.height = `${(this.layout[this.layout.length - 1].row + 1) * ROW_HEIGHT}px`;
    this.canvas.replaceChildren(...this.boxes.values());
    this.reset.hidden = this.zoomed === this.root;
    this.mark();
  }

  /**
   * @param {FlameBox} placed
   * @param {number} narrowestLabel
   * @param {number} largestChange
   */
  box({ node, row, start, width, isAboveZoom }, narrowestLabel, largestChange) {
    const box = el("div", "box", width >= narrowestLabel && boxLabel(node));
    box.classList.toggle("above", isAboveZoom);
    box.classList.toggle("inlined", node.inlined);
    box.classList.toggle("bundle", isBundle(node));
    box.role = "button";
    box.tabIndex = node === this.zoomed ? 0 : -1;
    box.ariaLabel = `${boxLabel(node)}, ${percent(node.weight, this.root.weight)}`;
    Object.assign(box.style, { top: `${row * ROW_HEIGHT}px`, left: `${100 * start}%`, width: `${100 * width}%` });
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
    for (const [node, box] of this.boxes) {
      const { id } = node;
      box.classList.toggle("chosen", id !== null && id === state.chosen);
      box.classList.toggle(
        "found",
        state.search !== "" && (id !== null ? isFound(id) : isBundle(node) && holdsFound(node)),
      );
    }
    this.canvas.classList.toggle("searching", state.search !== "");
    const legend = this.byChange ? "red grew, blue shrank" : "";
    this.status.textContent = state.search ? `${percent(weightFound(this.root), this.root.weight)} found` : legend;
  }

  /** @param {FlameNode} node */
  zoomTo(node) {
    // Were the graph to shrink, all that is below it would jump.
    this.canvas.style.minHeight = `${this.canvas.parentElement?.clientHeight}px`;
    this.zoomed = node;
    state.zoom = pathTo(node);
    this.draw();
    focusInView(this.boxes.get(node));
  }

  zoomOut() {
    this.zoomTo(this.root);
    announce("moved");
  }

  /**
   * An inlined function opens where it was inlined.
   * @param {FlameNode} node
   */
  open(node) {
    this.zoomTo(node);
    /** @type {FlameNode | null | undefined} */
    let host = node;
    while (host?.inlined) host = state.leavesFirst ? heaviestChild(host) : host.parent;
    if (node.id === null) announce("moved");
    else choose(host?.id ?? node.id, node.inlined ? { inlined: nameOf(node.id) } : {});
  }

  /**
   * @param {KeyboardEvent} event
   * @param {FlameNode} node
   */
  press(event, node) {
    const here = this.layout.find((placed) => placed.node === node);
    if (!here) return;
    /** @param {number} row */
    const inRow = (row) => this.layout.filter((placed) => placed.row === row);
    const beside = inRow(here.row);
    const below = inRow(here.row + 1).filter(({ start }) => start >= here.start && start < here.start + here.width);
    /** @type {Record<string, (() => void) | undefined>} */
    const acts = {
      ArrowUp: () => this.moveTo(inRow(here.row - 1).findLast(({ start }) => start <= here.start)),
      ArrowDown: () => this.moveTo(below.toSorted((a, b) => b.width - a.width)[0]),
      ArrowLeft: () => this.moveTo(beside[beside.indexOf(here) - 1]),
      ArrowRight: () => this.moveTo(beside[beside.indexOf(here) + 1]),
      Enter: () => this.open(node),
      Escape: () => this.zoomOut(),
    };
    if (acts[event.key]) event.preventDefault();
    acts[event.key]?.();
  }

  /** @param {FlameBox | undefined} placed */
  moveTo(placed) {
    const box = placed && this.boxes.get(placed.node);
    if (!box) return;
    focusInView(box);
    const { left, top } = box.getBoundingClientRect();
    this.describe(placed.node, { clientX: left, clientY: top + 6 });
  }

  /**
   * @param {FlameNode} node
   * @param {{clientX: number, clientY: number}} point
   */
  describe(node, point) {
    const { id, weight, base, inlined } = node;
    showTip(
      point,
      el("div", "name", id === null ? boxLabel(node) : nameOf(id)),
      el("div", "", el("b", "", amount(weight)), ` · ${percent(weight, this.root.weight)}`, inlined && " · inlined"),
      figures().diff && el("div", "", `${signed(weight - base)} against the base ${growth(base, weight)}`),
      id !== null && moduleLabel(id),
    );
  }
}

/** @type {FlameGraph | null} */
let graph = null;

function drawFlame() {
  const flames = figures().sums && figures().weight <= 0 ? "No sample is in this selection." : figures().flames;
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

on("figures", drawFlame);
on("zoom", drawFlame);
on("chosen", () => graph?.mark());
on("search", () => graph?.mark());
addEventListener("resize", () => graph?.draw());
