//! The library's whole public surface.

mod error;
mod measuring;
mod options;
mod recording;
mod views;
mod writing;

use std::path::Path;

use anyhow::ensure;
pub use error::{Error, ErrorKind};
use itertools::Itertools;
pub use measuring::{Bisection, MeasureOptions};
pub use options::{CompareOptions, ExportOptions, IngestOptions};
pub use recording::RecordOptions;
pub use views::{Comparison, Output};

use crate::engine::text;
use crate::model::{Cancellation, Table, Value};
use crate::query::named::Query;
use crate::query::{LocalEngine, Reader, arguments};
use crate::snapshot::filter::Filters;
use crate::snapshot::{Location, Snapshot};
use crate::store;

/// A pipa-db file, or a Parquet dataset. Each call sees the runs as they are when it starts.
///
/// Where a call takes a run, that is a name or a selector such as `commit=HEAD`, and `None` is the latest.
#[derive(Clone)]
pub struct Database {
    /// A path is absolute, as the program may change its folder.
    location: Location,
    cancellation: Cancellation,
    filters: Filters,
}

impl Database {
    /// Opens the file, and creates it if it is not there.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let open = || {
            store::Database::open_or_create(path.as_ref())?;
            Ok(Self::at(Location::Database(std::path::absolute(path)?)))
        };
        ErrorKind::Open.of(open())
    }

    /// Opens a Parquet export for reading: a folder, or `s3://BUCKET/PREFIX`. Its SQL is DataFusion's.
    pub fn open_dataset(place: &str) -> Result<Self, Error> {
        let locate = || match place.contains("://") {
            true => Location::dataset(place),
            false => Location::dataset(&std::path::absolute(place)?.to_string_lossy()),
        };
        let dataset = Self::at(ErrorKind::Open.of(locate())?);
        dataset.snapshot()?;
        Ok(dataset)
    }

    fn at(location: Location) -> Self {
        Self { location, cancellation: Cancellation::default(), filters: Filters::default() }
    }

    /// The same database, with reads that another thread can cancel. Other reads go on.
    pub fn until(&self, cancellation: &Cancellation) -> Self {
        Self { cancellation: cancellation.clone(), ..self.clone() }
    }

    /// The same database, in which [`Self::diff`], [`Self::functions`], [`Self::epm`], [`Self::flamegraph`] and
    /// [`Self::export`] see only the samples that pass the filters. The calls that work on whole runs refuse them.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let database = pipa_db::Database::open(folder.path().join("pipa.db"))?;
    /// # database.ingest("examples/grid/grid.data", &Default::default())?;
    /// let mut filters = pipa_db::Filters::default();
    /// filters.focus = vec!["sum_by_rows".to_owned()];
    /// let functions = database.filtered(&filters).functions(None, None)?;
    /// assert_eq!(functions.rows[0][1].as_str(), Some("sum_by_rows"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn filtered(&self, filters: &Filters) -> Self {
        Self { filters: filters.clone(), ..self.clone() }
    }

    fn refuse_filters(&self) -> Result<(), Error> {
        let refusal = |words| anyhow::anyhow!("this call works on whole runs, and takes no filters ({words})");
        ErrorKind::Query.of(self.filters.describe().map(refusal).map_or(Ok(()), Err))
    }

    /// Runs one read-only statement: on SQLite, or for a dataset on DataFusion.
    pub fn query(&self, sql: &str) -> Result<Table, Error> {
        self.refuse_filters()?;
        ErrorKind::Query.of(self.reader()?.table(sql))
    }

    /// The same, until another thread cancels it. Other queries go on.
    pub fn query_until(&self, sql: &str, cancellation: &Cancellation) -> Result<Table, Error> {
        self.until(cancellation).query(sql)
    }

    /// Runs a statement or a named query, with a value for each `:NAME`. Several values of one name are a list, for `IN`.
    pub fn query_with(&self, sql_or_name: &str, parameters: &[(&str, Value)]) -> Result<Table, Error> {
        self.with_statement(sql_or_name, parameters, Reader::table)
    }

    pub(crate) fn with_statement<T>(
        &self,
        sql_or_name: &str,
        parameters: &[(&str, Value)],
        run: impl FnOnce(&Reader, &str) -> anyhow::Result<T>,
    ) -> Result<T, Error> {
        self.refuse_filters()?;
        let reader = self.reader()?;
        let bind_and_run = || {
            let sql = arguments::bind_typed(Query::named_or_own(sql_or_name)?, parameters, &reader.snapshot)?;
            let statements = text::statements(&sql);
            ensure!(statements.len() == 1, "a query is one statement, and this has {}", statements.len());
            run(&reader, statements[0])
        };
        ErrorKind::Query.of(bind_and_run())
    }

    fn reader(&self) -> Result<Reader, Error> {
        ErrorKind::Open.of(Reader::open(self.location.clone(), LocalEngine::Sqlite, self.cancellation.clone()))
    }

    fn snapshot(&self) -> Result<Snapshot<'static>, Error> {
        Ok(self.reader()?.snapshot)
    }
}

/// One of a flag's choices, by its name.
fn choice<T: clap::ValueEnum>(what: &str, name: &str) -> anyhow::Result<T> {
    let names = T::value_variants().iter().filter_map(T::to_possible_value).map(|it| it.get_name().to_owned());
    let hint = |_| {
        anyhow::anyhow!("{what} cannot be {name}; {}", crate::model::suggestion(name, "choices", &names.collect_vec()))
    };
    T::from_str(name, true).map_err(hint)
}
