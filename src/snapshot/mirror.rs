//! Shows a dataset or a cluster as a SQLite database, so that views and comparisons read all three alike.
//!
//! Each relation is a temporary table in a scratch database. It is filled when a statement first reads it, and only
//! with the rows of the runs that were chosen, so the cost follows the question and not the size of the fleet.

use std::cell::{Cell, RefCell};

use anyhow::{Context, Result};
use itertools::Itertools;
use rusqlite::Connection;

use super::outline::KnownLines;
use crate::engine::member::Member;
use crate::engine::{Remote, text};
use crate::model::{Cancellation, Interner, Map, RowSink, Set, Table, Value};
use crate::store::Database;
use crate::store::catalog::{self, Owner, Relation};
use crate::store::cells::Inserter;

/// What selectors read, of every run.
const LISTS: [&str; 3] = ["runs", "run_labels", "run_origins"];
/// The columns by which views look rows up. A relation gets an index for each list that it has whole.
const INDEXES: [&[&str]; 6] = [
    &["run", "event"],
    &["run", "event", "build_id", "function"],
    &["run", "file"],
    &["build_id", "address"],
    &["build_id", "function"],
    &["build_id", "file"],
];

enum Fetched {
    All,
    Owners(Set<String>),
}

pub struct Mirror {
    remote: Box<dyn Remote>,
    cancellation: Cancellation,
    /// The runs that statements are about.
    chosen: RefCell<Interner<String>>,
    lists_all_runs: Cell<bool>,
    /// By relation. One that is not here is no temporary table, and hides nothing.
    fetched: RefCell<Map<&'static str, Fetched>>,
    /// The source lines among the fetched rows, which fill the outlines of files in.
    known_lines: RefCell<KnownLines>,
    /// The hashes of the fetched binaries' source files. Those that the dataset has whole are yet to be added to the lines.
    unseen_texts: RefCell<Set<String>>,
}

impl Mirror {
    pub fn new(remote: Box<dyn Remote>, cancellation: Cancellation) -> Result<(Self, Database)> {
        let database = Database::scratch()?;
        database.connection().execute_batch(&catalog::relations().iter().map(definition).join("\n"))?;
        let empty = catalog::relations().iter().map(|relation| (relation.name, Fetched::Owners(Set::default())));
        let (chosen, lists_all_runs, fetched) = (RefCell::default(), Cell::new(false), RefCell::new(empty.collect()));
        let (known_lines, unseen_texts) = Default::default();
        Ok((Self { remote, cancellation, chosen, lists_all_runs, fetched, known_lines, unseen_texts }, database))
    }

    pub fn remote(&self) -> &dyn Remote {
        &*self.remote
    }

    pub fn choose(&self, runs: &[String]) {
        self.chosen.borrow_mut().extend(runs.iter().cloned());
    }

    pub fn list_all_runs(&self) {
        self.lists_all_runs.set(true);
    }

    /// Whether a relation's rows are fetched, and not those of the scratch database's own view.
    pub fn shows(&self, relation: &str) -> bool {
        self.fetched.borrow().contains_key(relation)
    }

    pub fn shows_history(&self) -> bool {
        self.shows("commits")
    }

    pub fn stop_showing_history(&self, connection: &Connection) -> Result<()> {
        catalog::owned_by(&[Owner::History]).try_for_each(|relation| self.stop_showing(connection, relation))
    }

    /// Lets the scratch database's own view show again.
    pub fn stop_showing(&self, connection: &Connection, relation: &Relation) -> Result<()> {
        self.fetched.borrow_mut().remove(relation.name);
        Ok(connection.execute_batch(&format!("DROP TABLE IF EXISTS temp.{}", relation.name))?)
    }

    /// The relation must not have been read yet.
    pub fn show_only(&self, connection: &Connection, relation: &'static Relation, rows: Vec<Vec<Value>>) -> Result<()> {
        self.fetched.borrow_mut().insert(relation.name, Fetched::All);
        let columns = relation.columns.iter().map(|column| column.name).collect_vec();
        Table { rows, ..Table::new(&columns) }.deliver(&mut Inserter::new(connection, relation.name))
    }

    /// A whole source file, or else its outline with the lines that the chosen runs show.
    pub fn text(&self, connection: &Connection, hash: &str) -> Result<Option<String>> {
        if let Some(whole) = self.remote.text(Member::Text(hash.to_owned()))? {
            return Ok(Some(whole));
        }
        let Some(outline) = self.remote.text(Member::Outline(hash.to_owned()))? else { return Ok(None) };
        self.fetch_for(connection, "SELECT * FROM source_lines, source_files, coverage_lines, coverage_files")?;
        let mut known_lines = self.known_lines.borrow_mut();
        // Else every hidden line would differ from the same line in a build that was exported whole.
        for other in self.unseen_texts.take() {
            self.remote
                .text(Member::Text(other))?
                .iter()
                .flat_map(|text| text.lines())
                .for_each(|it| known_lines.add(it));
        }
        Ok(Some(known_lines.restore(&outline)))
    }

    /// Fetches what a statement reads. If it names binaries, it gets only those.
    pub fn fetch_for(&self, connection: &Connection, sql: &str) -> Result<()> {
        for relation in text::relations(sql) {
            let owners = match relation.owner() {
                Owner::Run if self.lists_all_runs.get() && LISTS.contains(&relation.name) => None,
                Owner::Run | Owner::Stack if self.has_all_chosen(relation) => continue,
                Owner::Run | Owner::Stack => Some(self.chosen.borrow().iter().cloned().collect()),
                Owner::Binary => Some(self.binaries(connection, sql)?),
                Owner::Comparison | Owner::History => None,
            };
            self.fetch(connection, relation, owners).with_context(|| format!("cannot read {}", relation.name))?;
        }
        Ok(())
    }

    fn has_all_chosen(&self, relation: &Relation) -> bool {
        matches!(self.fetched.borrow().get(relation.name), Some(Fetched::Owners(runs)) if runs.len() == self.chosen.borrow().len())
    }

    fn binaries(&self, connection: &Connection, sql: &str) -> Result<Vec<String>> {
        let all = "SELECT DISTINCT build_id FROM run_modules";
        self.fetch_for(connection, all)?;
        let mut is_binary = connection.prepare_cached("SELECT 1 FROM run_modules WHERE build_id = ?")?;
        let mut named = Vec::new();
        for literal in text::literals(sql) {
            named.extend(is_binary.exists([literal])?.then(|| literal.to_owned()));
        }
        if named.is_empty() {
            Ok(connection.prepare_cached(all)?.query_map([], |row| row.get(0))?.try_collect()?)
        } else {
            Ok(named)
        }
    }

    /// `None` is all owners.
    fn fetch(
        &self,
        connection: &Connection,
        relation: &'static Relation,
        mut owners: Option<Vec<String>>,
    ) -> Result<()> {
        match (self.fetched.borrow_mut().get_mut(relation.name), &mut owners) {
            (None | Some(Fetched::All), _) => return Ok(()),
            (Some(Fetched::Owners(known)), Some(wanted)) => wanted.retain(|owner| known.insert(owner.clone())),
            (Some(fetched), None) => {
                *fetched = Fetched::All;
                connection.execute(&format!("DELETE FROM temp.{}", relation.name), [])?;
            }
        }
        if owners.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let inserter = Inserter::new(connection, relation.name);
        let mut sink = Receiver { inserter, stack_id: None, source: None, text_hash: None, mirror: self };
        self.remote.rows(relation, owners.as_deref(), &self.cancellation, &mut sink)
    }
}

fn definition(relation: &Relation) -> String {
    let (name, owner) = (relation.name, [relation.owner().column()]);
    let columns = relation.columns.iter().map(|column| format!("\"{}\" {}", column.name, column.kind.as_str()));
    let for_joins = match name {
        "run_modules" => Some(&["build_id"][..]),
        "stacks" => Some(&["stack_id"][..]),
        _ => None,
    };
    let has_all = |columns: &&[&str]| columns[0] == owner[0] && columns.iter().all(|name| relation.has_column(name));
    let mut indexes = INDEXES.into_iter().filter(has_all).collect_vec();
    indexes.extend(indexes.is_empty().then_some(&owner[..]).into_iter().chain(for_joins));
    let index = |(number, columns): (usize, &[&str])| {
        format!("CREATE INDEX {name}_{number} ON {name} ({});", columns.join(", "))
    };
    format!(
        "CREATE TEMP TABLE {name} ({});{}",
        columns.format(", "),
        indexes.into_iter().enumerate().map(index).join("")
    )
}

/// Inserts fetched rows. It turns a dataset's stack ids, `RUN:N`, into numbers, as a database has them, and notes source text.
struct Receiver<'a> {
    inserter: Inserter<'a>,
    /// The positions of the columns of these names.
    stack_id: Option<usize>,
    source: Option<usize>,
    text_hash: Option<usize>,
    mirror: &'a Mirror,
}

impl RowSink for Receiver<'_> {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        [self.stack_id, self.source, self.text_hash] =
            ["stack_id", "source", "text_hash"].map(|wanted| names.iter().position(|name| name == wanted));
        self.inserter.columns(names)
    }

    fn row(&mut self, mut values: Vec<Value>) -> Result<()> {
        if let Some(line) = self.source.and_then(|column| values[column].as_str()) {
            self.mirror.known_lines.borrow_mut().add(line);
        }
        if let Some(hash) = self.text_hash.and_then(|column| values[column].as_str()) {
            self.mirror.unseen_texts.borrow_mut().insert(hash.to_owned());
        }
        if let Some(id) = self.stack_id.map(|column| &mut values[column]) {
            let number = |(run, number): (&str, &str)| {
                Some(
                    ((self.mirror.chosen.borrow().get_index_of(run)? as i64) << 32)
                        + i64::from(number.parse::<u32>().ok()?),
                )
            };
            *id = id
                .as_str()
                .and_then(|id| id.rsplit_once(':'))
                .and_then(number)
                .context("has a malformed stack_id")?
                .into();
        }
        self.inserter.row(values)
    }
}
