//! The head's names for the base's functions, so that a rename does not look like a change in cost.

use anyhow::Result;

use super::scope::Scope;
use crate::compare::{self, By, DiffRequest};
use crate::model::Map;
use crate::store::Symbol;

pub struct Renames {
    functions: Map<Symbol, Symbol>,
    modules: Map<String, String>,
}

impl Renames {
    pub fn find(base: &Scope<'_>, head: &Scope<'_>) -> Result<Self> {
        let mut renames = Self { functions: Map::default(), modules: Map::default() };
        let mut request = DiffRequest::new(&base.runs, &head.runs, head.compared_event());
        if head.leading_measure().has_stacks && base.leading_measure().has_stacks {
            // These rows hold every function of a stack: callers and inlined ones too.
            (request.by, request.measure.cost) = (By::Inline, compare::Cost::Total);
        }
        for row in compare::diff(head.snapshot, &request)?.rows {
            let module = row.base_module.unwrap_or_else(|| row.module.clone());
            renames.modules.insert(module.clone(), row.module.clone());
            if let Some(function) = row.base_function {
                renames
                    .functions
                    .insert(Symbol { module, function }, Symbol { module: row.module, function: row.function });
            }
        }
        Ok(renames)
    }

    pub fn in_head(&self, base: &Symbol) -> Symbol {
        self.functions.get(base).cloned().unwrap_or_else(|| Symbol {
            module: self.modules.get(&base.module).unwrap_or(&base.module).clone(),
            function: base.function.clone(),
        })
    }
}
