//! One consistent view of a database or dataset. Everything that reads starts from one.
//!
//! A snapshot holds the read transaction, and answers which runs (`selector`), which event (`selection`) and which
//! function (`function`) a user means. It applies the sample filters, and its work can be cancelled.

pub mod filter;
pub mod function;
mod mirror;
pub mod outline;
pub mod samples;
mod selection;
pub mod selector;
mod source_text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::{Connection, Params, Row};
pub use selection::{BEST_EVENT_FIRST, EXECUTIONS, Kind, Selection};

use crate::engine::postgres::{Postgres, Server};
use crate::engine::trino::Trino;
use crate::engine::{Engine, Remote, Statement};
use crate::model::{Cancellation, RowSink, Set, Table, Value};
use crate::store::catalog::Relation;
use crate::store::commits::{self, Commit};
use crate::store::{Database, catalog, cells, texts};
use mirror::Mirror;

/// Where the runs are.
#[derive(Clone, Debug)]
pub enum Location {
    Database(PathBuf),
    /// A folder or `s3://` prefix, and the bytes of memory that DataFusion may use on it.
    #[cfg(feature = "datafusion")]
    Dataset(String, usize),
    /// A Trino coordinator's address.
    Cluster(String),
    Postgres(Server),
}

impl Location {
    /// With the memory that `--memory-limit` allows by default.
    #[cfg(feature = "datafusion")]
    pub fn dataset(place: &str) -> Result<Self> {
        Ok(Self::Dataset(place.to_owned(), crate::engine::datafusion::DEFAULT_MEMORY_LIMIT))
    }

    #[cfg(not(feature = "datafusion"))]
    pub fn dataset(_place: &str) -> Result<Self> {
        Err(crate::engine::needs_datafusion("--dataset"))
    }
}

enum Handle<'a> {
    Own(Database),
    /// A writer's, in the middle of its transaction.
    Lent(&'a Connection),
}

pub struct Snapshot<'a> {
    handle: Handle<'a>,
    /// Where the relations come from, unless that is the database itself.
    mirror: Option<Mirror>,
    cancellation: Cancellation,
}

impl Snapshot<'static> {
    pub fn open(location: &Location, cancellation: Cancellation) -> Result<Self> {
        let remote: Box<dyn Remote> = match location {
            Location::Database(path) => return Self::begin(Database::open(path)?.readable()?, None, cancellation),
            #[cfg(feature = "datafusion")]
            Location::Dataset(place, memory_limit) => {
                use crate::engine::datafusion::{DataFusion, Dataset};
                Box::new(DataFusion::on_dataset(Dataset::open(place)?, *memory_limit))
            }
            Location::Cluster(server) => Box::new(Trino::new(server)?),
            Location::Postgres(server) => Box::new(Postgres::open(server, &cancellation)?),
        };
        Self::of_remote(remote, cancellation)
    }

    pub fn of_remote(remote: Box<dyn Remote>, cancellation: Cancellation) -> Result<Self> {
        let (mirror, database) = Mirror::new(remote, cancellation.clone())?;
        Self::begin(database, Some(mirror), cancellation)
    }

    /// The transaction is never committed. It ends, and all that it made is undone, when the connection closes.
    fn begin(mut database: Database, mirror: Option<Mirror>, cancellation: Cancellation) -> Result<Self> {
        database.stop_on(cancellation.clone())?;
        let connection = database.connection();
        connection.execute_batch("BEGIN")?;
        // The first read takes the lock that holds the file still.
        let first_read = connection.query_row("PRAGMA schema_version", [], |_| Ok(()));
        first_read.or_else(|error| cancellation.check().and(Err(error.into())))?;
        crate::engine::sqlite::symbol_blocks::show(connection)
            .or_else(|error| cancellation.check().and(Err(error.into())))?;
        Ok(Self { handle: Handle::Own(database), mirror, cancellation })
    }
}

impl<'a> Snapshot<'a> {
    /// What a writer has so far.
    pub fn within(connection: &'a Connection, cancellation: Cancellation) -> Self {
        Self { handle: Handle::Lent(connection), mirror: None, cancellation }
    }

    /// For the private tables, which are empty unless the snapshot is of a database. Read relations with [`Self::each_row`].
    pub fn connection(&self) -> &Connection {
        match &self.handle {
            Handle::Own(database) => database.connection(),
            Handle::Lent(connection) => connection,
        }
    }

    pub fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    /// The engine of a dataset or cluster.
    pub fn remote(&self) -> Option<&dyn Engine> {
        self.mirror.as_ref().map(|mirror| mirror.remote() as &dyn Engine)
    }

    /// The file that is read in place of a database of an earlier format. Its history has yet to be worked out.
    pub fn migrated_copy(&self) -> Option<&Path> {
        match &self.handle {
            Handle::Own(database) if self.mirror.is_none() && database.is_temporary() => Some(database.path()),
            _ => None,
        }
    }

    /// Runs a statement about all of a dataset's or a server's rows on its own engine, without fetching them.
    pub fn ask_remote(&self, sql: &str) -> Result<Table> {
        let mut table = Table::default();
        self.remote()
            .context("this needs a dataset or a server")?
            .query(Statement::new(sql, &self.cancellation), &mut table)?;
        Ok(table)
    }

    /// Makes a relation of a dataset or a server show just these rows, so that no others are fetched.
    pub fn show_only(&self, relation: &'static Relation, rows: Vec<Vec<Value>>) -> Result<()> {
        self.mirror.as_ref().context("this needs a dataset or a server")?.show_only(self.connection(), relation, rows)
    }

    /// The runs that have samples and stacks. None of those is fetched.
    pub fn runs_with_stacks(&self) -> Result<Set<String>> {
        let sql = "SELECT run FROM runs r WHERE EXISTS (SELECT 1 FROM stacks k WHERE k.run = r.run)";
        let table = match &self.mirror {
            None => self.table(sql, [])?,
            Some(mirror) if mirror.remote().has(catalog::relation("stacks")?) => self.ask_remote(sql)?,
            Some(_) => Table::default(),
        };
        Ok(table.rows.iter().flatten().map(ToString::to_string).collect())
    }

    /// Whether it is a dataset whose files lack the history, so that it must be worked out here.
    pub fn lacks_history(&self) -> bool {
        self.mirror.as_ref().is_some_and(|mirror| mirror.remote().lacks_history())
    }

    /// Makes the history's relations show the private tables, where a dataset's own rows would be shown. Those tables
    /// start with the dataset's commits. Returns whether that is new.
    pub fn keep_own_history(&self) -> Result<bool> {
        let Some(mirror) = self.mirror.as_ref().filter(|mirror| mirror.shows_history()) else { return Ok(false) };
        let known = self.commits()?;
        mirror.stop_showing_history(self.connection())?;
        known.iter().try_for_each(|commit| commits::save(self.connection(), commit))?;
        Ok(true)
    }

    fn with_rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(rusqlite::Rows<'_>) -> Result<T>,
    ) -> Result<T> {
        let run = || {
            let mut statement = self.connection().prepare_cached(sql)?;
            let rows = statement.query(parameters)?;
            if let Some(mirror) = &self.mirror {
                let bound = rows.as_ref().and_then(rusqlite::Statement::expanded_sql);
                mirror.fetch_for(self.connection(), bound.as_deref().unwrap_or(sql))?;
            }
            read(rows)
        };
        run().or_else(|error| self.cancellation.check().and(Err(error)))
    }

    /// Runs SQL of our own. From a dataset it sees the runs of the selections that were made, and their binaries.
    pub fn each_row(
        &self,
        sql: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.with_rows(sql, parameters, |mut rows| {
            while let Some(row) = rows.next()? {
                visit(row)?;
            }
            Ok(())
        })
    }

    /// The rows as tuples.
    pub fn select<T>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        self.with_rows(sql, parameters, |rows| Ok(rows.mapped(|row| row.try_into()).collect::<Result<_, _>>()?))
    }

    /// The first row, which must be there.
    pub fn one<T>(&self, sql: &str, parameters: impl Params) -> Result<T>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        self.with_rows(sql, parameters, |mut rows| {
            Ok(rows.next()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?.try_into()?)
        })
    }

    /// The values of the first column.
    pub fn column<T: rusqlite::types::FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        self.with_rows(sql, parameters, |rows| Ok(rows.mapped(|row| row.get(0)).collect::<Result<_, _>>()?))
    }

    pub fn exists(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        self.with_rows(sql, parameters, |mut rows| Ok(rows.next()?.is_some()))
    }

    pub fn stream(&self, sql: &str, parameters: impl Params, sink: &mut dyn RowSink) -> Result<()> {
        self.with_rows(sql, parameters, |rows| cells::deliver(rows, sink))
    }

    pub fn table(&self, sql: &str, parameters: impl Params) -> Result<Table> {
        let mut table = Table::default();
        self.stream(sql, parameters, &mut table)?;
        Ok(table)
    }

    /// A whole source file. `source_files` and `coverage_files` have the hashes. From a dataset, some of its lines may
    /// be [hidden](outline::is_hidden).
    pub fn text(&self, hash: &str) -> Result<Option<String>> {
        if let Some(mirror) = &self.mirror {
            return mirror.text(self.connection(), hash);
        }
        texts::packed(self.connection(), hash)?.map(|it| Ok(String::from_utf8(texts::unpack(&it)?)?)).transpose()
    }

    /// The commits as they are stored, in order.
    pub fn commits(&self) -> Result<Vec<Commit>> {
        if self.mirror.as_ref().is_none_or(|mirror| !mirror.shows_history()) {
            return commits::all(self.connection());
        }
        let sql = "SELECT commit_sha, position, previous_sha, parent_sha, committed_at, author, subject, generation,
                     iif(committed_at IS NULL, NULL, previous_sha), generation IS NOT NULL FROM commits ORDER BY position";
        self.select(sql, [])
    }
}
