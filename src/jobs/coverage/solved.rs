//! Computes the counts of one object from its gcda and gcno, without using the database.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::binary::names::stable_name;
use crate::format::gcov::{self, Counts, Flow, Graph, Kind, Line, Observation};
use crate::model::Map;
use crate::store::coverage::Object;
use crate::store::coverage::write::{self, ArcCounts, NewGraph};

#[derive(Default)]
pub struct Code {
    pub files: Vec<String>,
    /// `None` for a function that the compiler made up.
    pub functions: Vec<Option<Function>>,
    pub lines: Vec<Line>,
}

pub struct Function {
    /// An index into the object's files.
    pub file: u32,
    pub row: write::Function,
}

/// An observation of one counter site, with the function that it belongs to.
pub struct Seen {
    pub ident: u32,
    pub function: Option<usize>,
    pub kind: Kind,
    pub observation: Observation,
}

pub struct Solved {
    pub object: Object,
    pub version: String,
    pub runs: i64,
    pub unknown_records: usize,
    /// The names of the functions whose counters contradict each other.
    pub contradictory: Vec<String>,
    pub new_graph: Option<NewGraph>,
    pub code: Code,
    /// With the index of their function.
    pub arc_counts: Vec<(usize, ArcCounts)>,
    pub values: Vec<Seen>,
}

impl Solved {
    pub fn new(object: Object, counts: Option<&Counts>, graph: Option<&Graph<'_>>) -> Result<Self> {
        let header = counts.map(|counts| counts.header).or(graph.map(|graph| graph.header));
        let flows = graph.map(|graph| gcov::solve(graph, counts)).transpose()?.unwrap_or_default();
        let functions = graph.iter().flat_map(|graph| &graph.functions).zip(&flows);
        let contradictory =
            functions.filter(|(_, flow)| flow.contradictory).map(|(function, _)| stable_name(&function.symbol));
        Ok(Self {
            contradictory: contradictory.collect(),
            version: header.map(|header| header.version.release()).unwrap_or_default(),
            runs: counts.map_or(0, Counts::runs),
            unknown_records: counts.map_or(0, Counts::unknown_records),
            new_graph: None,
            code: graph.map(|graph| code(graph, &flows, object.directory.as_deref())).transpose()?.unwrap_or_default(),
            arc_counts: arc_counts(&flows),
            values: counts.map(|counts| values(counts, graph)).unwrap_or_default(),
            object,
        })
    }

    /// Attaches the gcno to be stored, for a graph that does not come from this database.
    pub fn with_new_graph(mut self, gcno: Option<&[u8]>, graph: Option<&Graph<'_>>) -> Result<Self> {
        let arcs = graph.iter().flat_map(|graph| &graph.functions).flat_map(|function| {
            let lines = function.block_lines();
            let arcs = function.arcs.iter();
            arcs.map(move |arc| write::Arc {
                from: arc.from,
                to: arc.to,
                flags: arc.flags,
                line: lines[arc.from as usize],
            })
        });
        self.new_graph = gcno.map(|gcno| NewGraph::new(gcno, arcs.collect())).transpose()?;
        Ok(self)
    }
}

fn code(graph: &Graph<'_>, flows: &[Flow], found_directory: Option<&str>) -> Result<Code> {
    let counted = gcov::count_lines(graph, flows)?;
    let directory = Path::new(graph.directory.as_deref().or(found_directory).unwrap_or_default());
    let functions = graph.functions.iter().zip(flows).zip(counted.by_function);
    let functions = functions.map(|((function, flow), line_executions)| {
        (!function.artificial).then(|| Function {
            file: function.file,
            row: write::Function {
                name: stable_name(&function.symbol),
                symbol: function.symbol.to_string(),
                start_line: function.start_line,
                end_line: function.last_line(),
                calls: flow.calls,
                line_executions,
                block_executions: flow.block_executions,
            },
        })
    });
    let files = graph.files().map(|file| without_dots(&directory.join(&*file))).collect();
    Ok(Code { files, functions: functions.collect(), lines: counted.lines })
}

/// Removes `.` and `..`, so that a header has one path even if objects include it from different folders.
fn without_dots(path: &Path) -> String {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain.to_string_lossy().into_owned()
}

fn arc_counts(flows: &[Flow]) -> Vec<(usize, ArcCounts)> {
    let (mut rows, mut first_arc) = (Vec::with_capacity(flows.len()), 0);
    for (function, flow) in flows.iter().enumerate() {
        rows.extend(ArcCounts::pack(first_arc, &flow.arcs).map(|counts| (function, counts)));
        first_arc += flow.arcs.len();
    }
    rows
}

/// The rows of `_coverage_values`. Arc counters are included only if there is no graph to turn them into line counts.
fn values(counts: &Counts, graph: Option<&Graph<'_>>) -> Vec<Seen> {
    let functions = graph.iter().flat_map(|graph| graph.functions.iter().enumerate());
    let indexes: Map<_, _> = functions.map(|(index, function)| (function.key, index)).collect();
    let mut seen = Vec::new();
    for function in counts.functions() {
        for (kind, values) in counts.counters(function).filter(|(kind, _)| *kind != Kind::Arcs || graph.is_none()) {
            let (ident, function) = (function.key.ident, indexes.get(&function.key).copied());
            seen.extend(kind.observations(values).into_iter().map(|observation| Seen {
                ident,
                function,
                kind,
                observation,
            }));
        }
    }
    seen
}
