//! A run's call graph for Graphviz, with a cluster for each module.

use std::cmp::Reverse;
use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use crate::model::{Map, printable};
use crate::query::named;
use crate::snapshot::{Selection, Snapshot};

/// Graphviz takes minutes over much more than this, and nobody can read the result.
const NODES: usize = 100;
const EDGES: usize = 250;
const LABEL_CHARACTERS: usize = 60;
const TOOLTIP_CHARACTERS: usize = 1000;

/// A module and a function.
type Key = (String, String);

struct Node {
    key: Key,
    own: i64,
    /// None in a histogram.
    total: Option<i64>,
}

struct Edge {
    caller: Key,
    callee: Key,
    weight: i64,
}

pub fn write(snapshot: &Snapshot<'_>, run: &str, event: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let event = Selection::of_run(snapshot, run)?.sampled_event(event)?;
    let sql = "SELECT weight, unit FROM events WHERE run = ? AND event = ?";
    let (whole, unit): (i64, String) = snapshot.one(sql, [run, &event])?;
    let share = |weight: i64| if whole == 0 { 0.0 } else { weight as f64 / whole as f64 };
    let edges = edges(snapshot, run, &event)?;
    let nodes = nodes(snapshot, run, &event, &edges)?;
    let shown = &nodes[..nodes.len().min(NODES)];
    let numbers: Map<&Key, usize> = shown.iter().map(|node| &node.key).zip(0..).collect();
    let drawn =
        edges.iter().filter_map(|edge| Some((numbers.get(&edge.caller)?, numbers.get(&edge.callee)?, edge.weight)));
    let drawn = drawn.take(EDGES).collect_vec();

    let title = escaped(&format!("{run}: {event}, {whole} {unit}"), TOOLTIP_CHARACTERS);
    let extent = format!("{} of {} functions, {} of {} calls", shown.len(), nodes.len(), drawn.len(), edges.len());
    writeln!(out, "digraph calls {{")?;
    // The older ranking fails on some graphs with clusters.
    writeln!(out, "  graph [label=\"{title}\\n{extent}\", labelloc=t, newrank=true, fontname=sans];")?;
    writeln!(out, "  node [shape=box, style=filled, fontname=sans];\n  edge [fontname=sans, fontsize=10];")?;
    let by_module = shown.iter().enumerate().sorted_by_key(|(_, node)| &node.key.0).chunk_by(|(_, node)| &node.key.0);
    for (cluster, (module, members)) in by_module.into_iter().enumerate() {
        writeln!(
            out,
            "  subgraph cluster_{cluster} {{\n    label=\"{}\"; color=gray;",
            escaped(module, LABEL_CHARACTERS)
        )?;
        for (number, Node { key: (_, function), own, total }) in members {
            let (name, tooltip) = (escaped(function, LABEL_CHARACTERS), escaped(function, TOOLTIP_CHARACTERS));
            let total = total.map(|total| format!(", total {:.2}%", 100.0 * share(total))).unwrap_or_default();
            let (own, heat) = (100.0 * share(*own), 0.8 * share(*own).abs().min(1.0).sqrt());
            let label = format!("{name}\\nself {own:.2}%{total}");
            writeln!(out, "    n{number} [label=\"{label}\", tooltip=\"{tooltip}\", fillcolor=\"0.05 {heat:.2} 1\"];")?;
        }
        writeln!(out, "  }}")?;
    }
    for (caller, callee, weight) in drawn {
        let (percent, width) = (100.0 * share(weight), 1.0 + 4.0 * share(weight).abs().min(1.0));
        writeln!(out, "  n{caller} -> n{callee} [label=\" {percent:.2}%\", penwidth={width:.1}];")?;
    }
    Ok(writeln!(out, "}}")?)
}

/// Heaviest first.
fn edges(snapshot: &Snapshot<'_>, run: &str, event: &str) -> Result<Vec<Edge>> {
    let sql =
        "SELECT caller_module, caller, callee_module, callee, sum(weight) FROM call_edges WHERE run = ? AND event = ?
         GROUP BY 1, 2, 3, 4 ORDER BY abs(sum(weight)) DESC, 1, 2, 3, 4";
    let edge = |(a, b, c, d, weight)| Edge { caller: (a, b), callee: (c, d), weight };
    Ok(snapshot.select(sql, [run, event])?.into_iter().map(edge).collect())
}

/// Heaviest first. A histogram has no totals, so there a function's heaviest call stands in.
fn nodes(snapshot: &Snapshot<'_>, run: &str, event: &str, edges: &[Edge]) -> Result<Vec<Node>> {
    let sql = format!(
        "SELECT module, function, self_weight, total_weight FROM ({}) ORDER BY 1, 2",
        named::of_each_run("hot-functions")?
    );
    let node = |(module, function, own, total)| Node { key: (module, function), own, total };
    let mut nodes = snapshot.select(&sql, [run, event])?.into_iter().map(node).collect_vec();
    let ends = edges.iter().rev().flat_map(|edge| [(&edge.caller, edge.weight), (&edge.callee, edge.weight)]);
    let heaviest_call: Map<_, _> = ends.collect();
    nodes.sort_by_cached_key(|node| {
        let through = node.total.or(heaviest_call.get(&node.key).copied()).unwrap_or(0);
        Reverse(through.unsigned_abs().max(node.own.unsigned_abs()))
    });
    Ok(nodes)
}

/// Text for between quotes, where Graphviz reads backslashes and HTML entities.
fn escaped(text: &str, characters: usize) -> String {
    let text = printable(text);
    let cut = text.char_indices().nth(characters).map_or(text.to_string(), |(end, _)| format!("{}…", &text[..end]));
    cut.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
