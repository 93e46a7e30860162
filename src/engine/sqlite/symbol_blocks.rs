//! Adds the compressed symbols of large binaries to `functions` and `function_aliases`, on one connection.
//!
//! A view in the file cannot call code of ours, as stock SQLite could then not read it. So temporary views of the same
//! names hide the two, and read the blocks through a virtual table. A name is demangled only if a statement reads it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ffi::{CStr, c_int};

use rusqlite::vtab::{Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, VTabCursor};
use rusqlite::{Connection, Error, Result, ffi};

use crate::binary::{names, symbol_blocks};
use crate::model::Address;
use crate::model::facts::Symbol;

const TABLE: &CStr = c"CREATE TABLE x (address INTEGER, size INTEGER, symbol TEXT, name TEXT, function TEXT,
    code_hash INTEGER, decl_file TEXT, content HIDDEN, first_address HIDDEN, lists_aliases HIDDEN)";
const FIRST_ARGUMENT: c_int = 7;
const ARGUMENTS: usize = 3;
const VIEWS: &str = "
    CREATE TEMP VIEW IF NOT EXISTS functions AS
    SELECT * FROM main.functions UNION ALL
    SELECT m.build_id, m.name, s.function, s.name, s.decl_file, s.symbol, s.address, s.size, s.code_hash
    FROM main._modules m CROSS JOIN main._module_blocks b ON b.module_id = m.id CROSS JOIN _unpacked(b.content, b.address, 0) s
    WHERE NOT EXISTS (SELECT 1 FROM main._symbol_placements p
      WHERE p.address = s.address AND p.id BETWEEN m.id << 32 AND (m.id << 32) + 4294967295);

    CREATE TEMP VIEW IF NOT EXISTS function_aliases AS
    SELECT * FROM main.function_aliases UNION ALL
    SELECT m.build_id, s.address, s.name, s.symbol
    FROM main._modules m CROSS JOIN main._module_blocks b ON b.module_id = m.id CROSS JOIN _unpacked(b.content, b.address, 1) s
    WHERE NOT EXISTS (SELECT 1 FROM main._aliases a WHERE a.module_id = m.id AND a.address = s.address)";

/// Does nothing in a database that has no large binary.
pub fn show(connection: &Connection) -> Result<()> {
    const MODULE: Module<Unpacked> = Module::eponymous_only_module();
    let is_needed =
        "SELECT 1 FROM _block_placements WHERE NOT EXISTS (SELECT 1 FROM temp.sqlite_schema WHERE name = 'functions')";
    if connection.prepare(is_needed)?.exists([])? {
        connection.create_module("_unpacked", &MODULE, None)?;
        connection.execute_batch(VIEWS)?;
    }
    Ok(())
}

/// The table function `_unpacked(content, first_address, lists_aliases)`.
#[repr(C)]
struct Unpacked {
    base: ffi::sqlite3_vtab,
}

// SAFETY: `base` holds only what SQLite sets, and a connection is used by one thread at a time.
unsafe impl Send for Unpacked {}

// SAFETY: the struct is `repr(C)` and starts with SQLite's own.
unsafe impl VTab for Unpacked {
    type Aux = ();
    type Cursor<'a> = Cursor;

    fn connect(
        _: &mut VTabConnection,
        _: Option<&()>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        Ok((TABLE.into(), Self { base: ffi::sqlite3_vtab::default() }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let mut arguments = [None; ARGUMENTS];
        for (index, constraint) in info.constraints().enumerate() {
            let is_given =
                constraint.is_usable() && constraint.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ;
            if let (Ok(argument), true) = (usize::try_from(constraint.column() - FIRST_ARGUMENT), is_given) {
                arguments[argument] = Some(index);
            }
        }
        for (position, index) in (1..).zip(arguments) {
            let Some(index) = index else { return Ok(false) };
            let mut usage = info.constraint_usage(index);
            usage.set_argv_index(position);
            usage.set_omit(true);
        }
        info.set_estimated_cost(1000.0);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor> {
        Ok(Cursor::default())
    }
}

#[derive(Default)]
#[repr(C)]
struct Cursor {
    base: ffi::sqlite3_vtab_cursor,
    symbols: Vec<Symbol>,
    at: usize,
    /// The demangled name of the current row.
    name: OnceCell<String>,
}

// SAFETY: the struct is `repr(C)` and starts with SQLite's own.
unsafe impl VTabCursor for Cursor {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, arguments: &Filters<'_>) -> Result<()> {
        let (content, address): (Vec<u8>, i64) = (arguments.get(0)?, arguments.get(1)?);
        let table = symbol_blocks::unpack_block(Address(address.cast_unsigned()), &content)
            .map_err(|error| Error::ModuleError(error.to_string()))?;
        let aliases = table.aliases.into_iter();
        self.symbols = if arguments.get(2)? {
            aliases
                .map(|alias| Symbol { extent: Some((alias.address, 0)), raw: alias.raw, ..Symbol::default() })
                .collect()
        } else {
            table.symbols
        };
        (self.at, self.name) = (0, OnceCell::new());
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        (self.at, self.name) = (self.at + 1, OnceCell::new());
        Ok(())
    }

    fn eof(&self) -> bool {
        self.at >= self.symbols.len()
    }

    fn column(&self, cell: &mut Context, column: c_int) -> Result<()> {
        let symbol = &self.symbols[self.at];
        let name = || self.name.get_or_init(|| names::stable_name(&symbol.raw)).as_str();
        match column {
            0 => cell.set_result(symbol.start().map(|start| start.0.cast_signed())),
            1 => cell.set_result(symbol.extent.map(|(_, size)| size.cast_signed())),
            2 => cell.set_result(&*symbol.raw),
            3 => cell.set_result(name()),
            4 => cell.set_result(symbol.label(name()).as_str()),
            5 => cell.set_result(symbol.code_hash),
            _ => cell.set_result(None::<i64>),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.at as i64)
    }
}
