//! One function's rows of a cost relation.
//!
//! SQLite may pass over every function's rows to find one's. That is fine once, but for a report with thousands of
//! listings it would be quadratic. So after a few look-ups the relation is read whole, once.

use anyhow::Result;
use rusqlite::Row;

use crate::model::Map;
use crate::report::scope::{Measure, Scope};

const SINGLE_LOOKUPS: usize = 50;

pub struct FunctionRows<T> {
    /// By the runs and the measure.
    readings: Map<(Vec<String>, String), Reading<T>>,
}

struct Reading<T> {
    lookups: usize,
    /// By build and function.
    whole: Option<Map<(String, String), Vec<T>>>,
}

impl<T> Default for FunctionRows<T> {
    fn default() -> Self {
        Self { readings: Map::default() }
    }
}

impl<T: Clone> FunctionRows<T> {
    /// `sql` is a query of the run `?1` and the event `?2` that ends in its conditions, and whose last two columns are
    /// `build_id` and `function`.
    pub fn get(
        &mut self,
        (scope, measure): (&Scope<'_>, &Measure),
        sql: &str,
        [build_id, function]: [&str; 2],
        read: fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let key = (scope.runs.clone(), measure.name.clone());
        let reading = self.readings.entry(key).or_insert(Reading { lookups: 0, whole: None });
        reading.lookups += 1;
        if reading.lookups <= SINGLE_LOOKUPS {
            // The `likelihood` lets SQLite use an index where there is one.
            let (sql, mut rows) = (format!("{sql} AND build_id = ?3 AND likelihood(function = ?4, 0.001)"), Vec::new());
            scope.each_row(measure, &sql, &[&build_id, &function], |row| read(row).map(|it| rows.push(it)))?;
            return Ok(rows);
        }
        if reading.whole.is_none() {
            let whole = reading.whole.insert(Map::default());
            scope.each_row(measure, sql, &[], |row| {
                let columns = row.as_ref().column_count();
                whole.entry((row.get(columns - 2)?, row.get(columns - 1)?)).or_default().push(read(row)?);
                Ok(())
            })?;
        }
        let rows = reading.whole.as_ref().and_then(|whole| whole.get(&(build_id.to_owned(), function.to_owned())));
        Ok(rows.cloned().unwrap_or_default())
    }
}
