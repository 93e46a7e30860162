//! A table function as one of SQLite's virtual tables, whose hidden columns take the arguments.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};

use itertools::Itertools;
use rusqlite::vtab::{Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, VTabCursor};
use rusqlite::{Connection, Error, Result, ffi};

use crate::engine::{TableFunction, TypedColumns, text};
use crate::model::Value;
use crate::store::catalog::ColumnType;
use crate::store::cells::Cell;

/// So high that SQLite calls the function once, in its outermost loop, if the statement allows that.
const COST_OF_A_CALL: f64 = 1e12;

#[derive(Clone)]
struct Declared {
    function: TableFunction,
    columns: TypedColumns,
}

/// A virtual table has one list of columns, so it gets all that the statement's calls may give.
pub fn register(connection: &Connection, function: &TableFunction, sql: &str) -> Result<()> {
    const MODULE: Module<FunctionTable> = Module::eponymous_only_module();
    let calls = text::calls(sql, function.name);
    let calls = if calls.is_empty() { vec![Vec::new()] } else { calls };
    let columns =
        calls.iter().flat_map(|arguments| (function.columns)(arguments)).unique_by(|(name, _)| *name).collect();
    connection.create_module(function.name, &MODULE, Some(Declared { function: function.clone(), columns }))
}

#[repr(C)]
struct FunctionTable {
    base: ffi::sqlite3_vtab,
    declared: Declared,
}

// SAFETY: `base` holds only what SQLite sets, and a connection is used by one thread at a time.
unsafe impl Send for FunctionTable {}

// SAFETY: the struct is `repr(C)` and starts with SQLite's own.
unsafe impl VTab for FunctionTable {
    type Aux = Declared;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        _: &mut VTabConnection,
        declared: Option<&Declared>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let declared = declared.ok_or(Error::InvalidQuery)?.clone();
        let columns = declared.columns.iter().map(|(name, kind)| format!("\"{name}\" {}", kind.as_str()));
        let arguments = (1..=declared.function.most_arguments).map(|number| format!("argument_{number} HIDDEN"));
        let definition = CString::new(format!("CREATE TABLE x ({})", columns.chain(arguments).format(", ")))?;
        Ok((definition.into(), Self { base: ffi::sqlite3_vtab::default(), declared }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let is_argument = |column: c_int| column >= self.declared.columns.len() as c_int;
        let mut arguments = Vec::new();
        for (index, constraint) in info.constraints().enumerate().filter(|(_, it)| is_argument(it.column())) {
            if !constraint.is_usable() || constraint.operator() != IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ {
                return Ok(false);
            }
            arguments.push((constraint.column(), index));
        }
        for (number, (_, index)) in (1..).zip(arguments.into_iter().sorted()) {
            let mut usage = info.constraint_usage(index);
            usage.set_argv_index(number);
            usage.set_omit(true);
        }
        info.set_estimated_cost(COST_OF_A_CALL);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        let (base, declared) = (ffi::sqlite3_vtab_cursor::default(), &self.declared);
        Ok(Cursor { base, declared, arguments: None, rows: Vec::new(), position: 0 })
    }
}

#[repr(C)]
struct Cursor<'a> {
    base: ffi::sqlite3_vtab_cursor,
    declared: &'a Declared,
    /// Those that `rows` came from. A join asks for the same rows again and again.
    arguments: Option<Vec<String>>,
    rows: Vec<Vec<Value>>,
    position: usize,
}

// SAFETY: the struct is `repr(C)` and starts with SQLite's own.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, given: &Filters<'_>) -> Result<()> {
        let text = |index| {
            Ok(Some(given.get::<Cell<Value>>(index)?.0).filter(|it| *it != Value::Null).map(|it| it.to_string()))
        };
        let arguments: Option<Vec<String>> = (0..given.len()).map(text).collect::<Result<_>>()?;
        self.position = 0;
        if arguments != self.arguments {
            // As with SQL's own functions, NULL gives nothing.
            let table = arguments.as_deref().map(&*self.declared.function.call).transpose();
            let table = table.map_err(|error| Error::ModuleError(format!("{error:#}")))?.unwrap_or_default();
            self.rows = table.project(&self.declared.columns.iter().map(|(name, _)| *name).collect_vec()).rows;
            self.arguments = arguments;
        }
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        self.position += 1;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.position >= self.rows.len()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let value = self.rows[self.position].get(column as usize).unwrap_or(&Value::Null);
        match (self.declared.columns.get(column as usize), value) {
            // A table would turn a whole number in a REAL column into one, so that `/` does not round.
            (Some((_, ColumnType::Real)), Value::Integer(_)) => context.set_result(value.as_f64()),
            _ => context.set_result(Cell(value)),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.position as i64)
    }
}
