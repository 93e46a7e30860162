// The flame graph's tree, and its layout at a zoom.

import { isFound } from "./state.js";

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
 * The weight under boxes that the search finds, each stack counted once.
 * @param {FlameNode} node
 * @returns {number}
 */
export function foundWeight(node) {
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
  const children = node.children.filter((child) => child.weight < least);
  const weight = children.reduce((sum, child) => sum + child.weight, 0);
  const base = children.reduce((sum, child) => sum + child.base, 0);
  const isWorthBundling = weight >= least && (wide.length > 0 || !isBundle(node));
  return isWorthBundling ? [...wide, { id: null, weight, base, inlined: false, parent: node, children }] : wide;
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
