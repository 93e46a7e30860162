//! A table function for DataFusion, which calls it while it plans the query.

use std::sync::Arc;

use anyhow::Context;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::{external, values};
use crate::engine::TableFunction;
use crate::engine::arrow::columns;

pub struct Adapter(pub TableFunction);

impl std::fmt::Debug for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.name)
    }
}

impl TableFunctionImpl for Adapter {
    fn call_with_args(&self, arguments: TableFunctionArgs<'_, '_>) -> Result<Arc<dyn TableProvider>> {
        self.table(arguments.exprs()).map_err(external)
    }
}

impl Adapter {
    fn table(&self, arguments: &[Expr]) -> anyhow::Result<Arc<dyn TableProvider>> {
        let TableFunction { name, columns, call, .. } = &self.0;
        let arguments = arguments.iter().map(|argument| Some(argument.as_literal()?.to_string())).collect_vec();
        let texts: Option<Vec<String>> = arguments.iter().cloned().collect();
        let texts = texts.with_context(|| format!("on DataFusion, the arguments of {name} must be constants"))?;
        // The function may run queries of its own, and a thread that is inside the runtime cannot wait for them.
        let called = std::thread::scope(|threads| threads.spawn(|| call(&texts)).join());
        let rows = called.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        values::in_memory(columns::schema_of(columns(&arguments)), &rows)
    }
}
