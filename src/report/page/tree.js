// The flame graph's tree, and its layout at a zoom.

import { sumOf } from "./numbers.js";
import { figures, isFound, nameOf } from "./state.js";

/** @param {Flame} flame */
export function growTree({ weight, base, boxes }) {
  /** @type {FlameNode} */
  const root = { id: null, weight, base, inlined: false, parent: null, children: [] };
  const path = [root];
  for (const [id, depth, weight, base, inlined] of boxes) {
    path[depth + 1] = { id, weight, base, inlined: inlined === 1, parent: path[depth], children: [] };
    path[depth].children.push(path[depth + 1]);
  }
  return root;
}

/**
 * The tree of a selection. A node's children are worked out when they are first asked for, as few are ever drawn.
 * @param {import("./selection.js").Sums} sums
 * @param {boolean} leavesFirst
 */
export function selectedTree(sums, leavesFirst) {
  const { functions, inlined, parents, ends } = sums.samples;
  /** @typedef {(node: number, weight: number) => void} Visit */
  /** @type {(node: number, weight: number, visit: Visit) => void} */
  const next = (node, weight, visit) => {
    if (!leavesFirst)
      for (let child = node + 1; child < ends[node]; child = ends[child]) visit(child, sums.totals[child]);
    else if (node === 0) sums.eachNode((leaf) => visit(leaf, sums.weights[leaf]));
    else if (parents[node] > 0) visit(parents[node], weight);
  };
  /** @type {(parent: FlameNode | null, nodes: number[], weights: number[]) => FlameNode} */
  const merged = (parent, nodes, weights) => {
    /** @type {FlameNode[] | undefined} */
    let children;
    const grow = (/** @type {FlameNode} */ box) => {
      /** @type {Map<number, [number[], number[]]>} */
      const groups = new Map();
      /** @type {Visit} */
      const visit = (node, weight) => {
        if (weight <= 0 || functions[node] < 0) return;
        const key = 2 * functions[node] + inlined[node];
        const group = groups.get(key) ?? [[], []];
        if (group[0].push(node) === 1) groups.set(key, group);
        group[1].push(weight);
      };
      for (let at = 0; at < nodes.length; at++) next(nodes[at], weights[at], visit);
      const named = [...groups.values()].map((group) => ({ name: nameOf(functions[group[0][0]]), group }));
      return named.sort((a, b) => (a.name < b.name ? -1 : 1)).map(({ group }) => merged(box, ...group));
    };
    return {
      id: parent && functions[nodes[0]],
      weight: sumOf(weights),
      base: 0,
      inlined: parent !== null && inlined[nodes[0]] === 1,
      parent,
      get children() {
        children ??= grow(this);
        return children;
      },
    };
  };
  return merged(null, [0], [sums.totals[0]]);
}

/**
 * The weight of the stacks that the search finds.
 * @param {FlameNode} root
 */
export function weightFound(root) {
  const { sums } = figures();
  if (!sums) return foundWeight(root);
  const [found, add] = sums.totalsByKey();
  /** @type {boolean[]} */
  const answers = [];
  sums.eachNode((node) => {
    const id = sums.samples.functions[node];
    if (id >= 0) answers[id] ??= isFound(id);
    if (answers[id]) add(0, node);
  });
  return found.get(0) ?? 0;
}

/**
 * In a selection only the bundled boxes themselves are searched, as the rest of the tree is not grown.
 * @param {FlameNode} bundle
 */
export function holdsFound(bundle) {
  return figures().sums ? bundle.children.some(({ id }) => id !== null && isFound(id)) : foundWeight(bundle) > 0;
}

/**
 * The way from the root to a node, as text for the address.
 * @param {FlameNode} node
 * @returns {string}
 */
export function pathTo(node) {
  const { id, inlined, children } = node;
  let { parent } = node;
  while (parent && isBundle(parent)) parent = parent.parent;
  if (!parent) return "";
  const step = id === null ? `b${children.length}` : `${inlined ? "i" : ""}${id}`;
  return [pathTo(parent), step].filter(Boolean).join(".");
}

/**
 * As far along a path as the tree goes.
 * @param {FlameNode} root
 * @param {string} path
 */
export function follow(root, path) {
  let node = root;
  for (const step of path.split(".")) {
    const lightest =
      step.startsWith("b") && node.children.toSorted((a, b) => a.weight - b.weight).slice(0, Number(step.slice(1)));
    if (lightest)
      return lightest.length > 0 ? bundleOf(node, node.children.filter(Set.prototype.has, new Set(lightest))) : node;
    const child = node.children.find(({ id, inlined }) => `${inlined ? "i" : ""}${id}` === step);
    if (!child) break;
    node = child;
  }
  return node;
}

/**
 * @param {FlameNode} parent
 * @param {FlameNode[]} children
 * @returns {FlameNode}
 */
function bundleOf(parent, children) {
  const [weight, base] = [children.map((child) => child.weight), children.map((child) => child.base)].map(sumOf);
  return { id: null, weight, base, inlined: false, parent, children };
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
export function heaviestChild({ children }) {
  return children.toSorted((a, b) => b.weight - a.weight).at(0);
}

/**
 * The children of at least `least`, then a bundle of the others, whose room would else pass for self cost.
 * @param {FlameNode} node
 * @param {number} least
 */
function visibleChildren(node, least) {
  const wide = node.children.filter((child) => child.weight >= least);
  const bundle = bundleOf(
    node,
    node.children.filter((child) => child.weight < least),
  );
  const isWorthBundling = bundle.weight >= least && bundle.weight > 0 && (wide.length > 0 || !isBundle(node));
  return isWorthBundling ? [...wide, bundle] : wide;
}

/** @param {FlameNode} node */
export function isBundle({ id, parent }) {
  return id === null && parent !== null;
}

/**
 * The boxes above, at and below `zoomed`, row by row.
 * @param {FlameNode} zoomed
 * @param {number} narrowest A fraction of the graph's width.
 */
export function layOut(zoomed, narrowest) {
  const path = [];
  for (let node = /** @type {FlameNode | null} */ (zoomed); node; node = node.parent) path.unshift(node);
  /** @type {FlameBox[]} */
  const boxes = path.map((node, row) => ({ node, row, start: 0, width: 1, isAboveZoom: node !== zoomed }));
  for (const { node, row, start, isAboveZoom } of boxes) {
    if (isAboveZoom || (isBundle(node) && node !== zoomed)) continue;
    let next = start;
    for (const child of visibleChildren(node, narrowest * zoomed.weight)) {
      const width = child.weight / zoomed.weight;
      boxes.push({ node: child, row: row + 1, start: next, width, isAboveZoom: false });
      next += width;
    }
  }
  return boxes;
}
