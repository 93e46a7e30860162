//! The names in a report. Each is written once, and referred to by its position.

use serde_json::{Value as Json, json};

use crate::model::Interner;
use crate::report::text::names::clip;
use crate::store::Symbol;

/// Names and source lines are cut at this many characters.
pub const LONGEST_TEXT: usize = 2000;

#[derive(Default)]
pub struct Catalog {
    functions: Interner<Symbol>,
    pub modules: Interner<String>,
    pub texts: Interner<String>,
    /// About what all this takes in the page.
    pub bytes: usize,
}

impl Catalog {
    pub fn function(&mut self, symbol: &Symbol) -> usize {
        self.find(symbol).unwrap_or_else(|| {
            self.bytes += escaped_bytes(&clip(&symbol.function, LONGEST_TEXT));
            self.modules.insert(symbol.module.clone());
            self.functions.insert_full(symbol.clone()).0
        })
    }

    pub fn find(&self, symbol: &Symbol) -> Option<usize> {
        self.functions.get_index_of(symbol)
    }

    pub fn text(&mut self, text: &str) -> usize {
        self.texts.get_index_of(text).unwrap_or_else(|| {
            self.bytes += escaped_bytes(text);
            self.texts.insert_full(text.to_owned()).0
        })
    }

    pub fn function_rows(&self) -> Vec<Json> {
        let row =
            |symbol: &Symbol| json!([clip(&symbol.function, LONGEST_TEXT), self.modules.get_index_of(&symbol.module)]);
        self.functions.iter().map(row).collect()
    }
}

fn escaped_bytes(text: &str) -> usize {
    const PUNCTUATION: usize = 8;
    text.len() + text.matches('<').count() * "u003c".len() + PUNCTUATION
}
