//! Adds the rows of a gcov run.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Object, PackedGraph, within};
use crate::store::bulk::{self, row};
use crate::store::runs::RunId;

/// Rows are kept short, because reading one count takes time in proportion to its row's length.
const ARCS_PER_ROW: usize = 64;

pub struct Arc {
    pub from: u32,
    pub to: u32,
    pub flags: u32,
    pub line: Option<u32>,
}

/// A gcno that the database may not have yet.
pub struct NewGraph {
    hash: String,
    packed: PackedGraph,
    arcs: Vec<Arc>,
}

impl NewGraph {
    pub fn new(gcno: &[u8], arcs: Vec<Arc>) -> Result<Self> {
        Ok(Self { hash: crate::store::texts::hash(gcno), packed: PackedGraph::new(gcno)?, arcs })
    }

    pub fn store(&self, connection: &Connection) -> Result<i64> {
        let mut select = connection.prepare_cached("SELECT id FROM _coverage_graphs WHERE hash = ?")?;
        if let Some(id) = select.query_row([&self.hash], |row| row.get(0)).optional()? {
            return Ok(id);
        }
        let mut insert =
            connection.prepare_cached("INSERT OR FAIL INTO _coverage_graphs (hash, gcno) VALUES (?, ?)")?;
        let id = insert.insert((&self.hash, &self.packed.0))?;
        let arcs = self.arcs.iter().enumerate();
        let rows = arcs.map(|(index, arc)| row![within(id, index), arc.from, arc.to, arc.flags, arc.line]);
        bulk::insert(connection, "_coverage_arcs", rows)?;
        Ok(id)
    }
}

/// Returns the object's id.
pub fn object(connection: &Connection, run: RunId, object: &Object, version: &str, runs: i64) -> Result<i64> {
    let mut insert = connection.prepare_cached(
        "INSERT OR FAIL INTO _coverage_objects (run_id, name, version, runs, has_counts, graph_id, directory, imports, gcda)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    let Object { name, gcda, imports, graph_id, directory } = object;
    Ok(insert.insert(params![run.0, name, version, runs, gcda.is_some(), graph_id, directory, imports, gcda])?)
}

/// The counts of consecutive arcs of one function, as decimal numbers of one width.
pub struct ArcCounts {
    first_arc: usize,
    width: usize,
    digits: String,
}

impl ArcCounts {
    /// `first_arc` is the number, within its object, of the arc with the first count.
    pub fn pack(first_arc: usize, counts: &[i64]) -> impl Iterator<Item = Self> {
        counts.chunks(ARCS_PER_ROW).enumerate().map(move |(row, counts)| {
            let largest = counts.iter().map(|count| count.unsigned_abs()).max().unwrap_or(0);
            let width = largest.max(1).ilog10() as usize + 1 + usize::from(counts.iter().any(|&count| count < 0));
            let mut digits = vec![b'0'; width * counts.len()];
            for (field, &count) in digits.chunks_mut(width).zip(counts).filter(|(_, count)| **count != 0) {
                let mut rest = count.unsigned_abs();
                for digit in field.iter_mut().rev() {
                    (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
                }
                if count < 0 {
                    field[0] = b'-';
                }
            }
            Self {
                first_arc: first_arc + row * ARCS_PER_ROW,
                width,
                digits: String::from_utf8_lossy(&digits).into_owned(),
            }
        })
    }
}

/// `counts` come with the ids of their functions.
pub fn arc_counts<'a>(
    connection: &Connection,
    object: i64,
    counts: impl Iterator<Item = (i64, &'a ArcCounts)>,
) -> Result<()> {
    let rows = counts.map(|(function, ArcCounts { first_arc, width, digits })| {
        let last_arc = first_arc + digits.len() / width - 1;
        row![within(object, *first_arc), function, *first_arc, last_arc, *width, digits.as_str()]
    });
    bulk::insert(connection, "_coverage_arc_counts", rows)
}

pub struct Value {
    pub ident: u32,
    pub function_id: Option<i64>,
    pub kind: &'static str,
    pub site: usize,
    pub value: Option<i64>,
    pub count: Option<i64>,
    pub total: Option<i64>,
}

pub fn values(connection: &Connection, object: i64, values: impl Iterator<Item = Value>) -> Result<()> {
    let rows = values.enumerate().map(|(index, Value { ident, function_id, kind, site, value, count, total })| {
        row![within(object, index), ident, function_id, kind, site, value, count, total]
    });
    bulk::insert(connection, "_coverage_values", rows)
}

pub struct Function {
    pub name: String,
    pub symbol: String,
    pub start_line: u32,
    pub end_line: u32,
    pub calls: i64,
    pub line_executions: i64,
    pub block_executions: i64,
}

#[derive(Clone, Copy)]
pub struct Line {
    pub line: u32,
    pub function_id: i64,
    pub count: i64,
}

pub struct File {
    pub id: i64,
    pub path: String,
    pub text_id: Option<i64>,
    /// A function's id is `within(id, index)`: the file's id combined with its index in this list.
    pub functions: Vec<Function>,
    /// In order.
    pub lines: Vec<Line>,
    pub executions: i64,
}

pub fn next_file_id(connection: &Connection) -> Result<i64> {
    Ok(connection.query_row("SELECT coalesce(max(id), 0) + 1 FROM _coverage_files", [], |row| row.get(0))?)
}

pub fn files(connection: &Connection, run: RunId, files: &[File]) -> Result<()> {
    let rows = files.iter().map(|file| {
        let executed = file.lines.iter().filter(|line| line.count != 0).count();
        // The last two are its place in the repository, which is found afterwards.
        row![
            file.id,
            run.0,
            file.path.as_str(),
            file.text_id,
            file.lines.len(),
            executed,
            file.executions,
            None::<i64>,
            None::<i64>
        ]
    });
    bulk::insert(connection, "_coverage_files", rows)?;
    let functions = files.iter().flat_map(|file| (within(file.id, 0)..).zip(&file.functions));
    let rows = functions.map(
        |(id, Function { name, symbol, start_line, end_line, calls, line_executions, block_executions })| {
            row![
                id,
                name.as_str(),
                symbol.as_str(),
                *start_line,
                *end_line,
                *calls,
                *line_executions,
                *block_executions
            ]
        },
    );
    bulk::insert(connection, "_coverage_functions", rows)?;
    let lines = files.iter().flat_map(|file| file.lines.iter().map(|line| (within(file.id, line.line as usize), line)));
    bulk::insert(connection, "_coverage_lines", lines.map(|(id, line)| row![id, line.function_id, line.count]))
}

/// Stores those lines of a text that are among `lines`, which are in order.
pub fn source_lines(connection: &Connection, text_id: i64, text: &str, lines: &[Line]) -> Result<()> {
    let mut wanted = lines.iter().map(|line| line.line as usize).peekable();
    let kept = (1..).zip(text.lines()).filter(|(number, _)| wanted.next_if_eq(number).is_some());
    bulk::replace(connection, "_coverage_sources", kept.map(|(number, source)| row![within(text_id, number), source]))
}
