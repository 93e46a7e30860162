//! Demangles the C++ names that the `cpp_demangle` crate refuses: those with concepts, explicit template parameters,
//! modules, new types and new expressions. The grammar is the Itanium C++ ABI's.

mod expressions;
mod names;
mod operators;
mod tree;
mod types;

use tree::{Node, Tree};

/// Deeper names are refused, so that no input can overflow the stack.
const DEEPEST: usize = 128;

pub fn demangle(symbol: &str) -> Option<String> {
    // Clang names the body of a block after the function that holds it.
    if let Some((outer, _)) = symbol.strip_prefix("__").and_then(|rest| rest.rsplit_once("_block_invoke")) {
        return Some(format!(
            "invocation function for block in {}",
            demangle(Some(outer).filter(|outer| outer.starts_with("_Z"))?)?
        ));
    }
    let rest = symbol.strip_prefix("_Z").filter(|rest| rest.is_ascii())?;
    [false, true].into_iter().find_map(|has_typed_scopes| {
        let mut parser = Parser { rest, has_typed_scopes, ..Parser::default() };
        let tree = parser.encoding().filter(|_| parser.rest.is_empty())?;
        tree::print(&tree, &parser.template_arguments)
    })
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    /// The parts that a later `S_`, `S0_` and so on stand for.
    substitutions: Vec<Tree>,
    /// What `T_`, `T0_` and so on stand for.
    template_arguments: Vec<Tree>,
    depth: usize,
    /// Whether a lambda's parameters are being read, in which `T_` is its own `auto`.
    is_in_closure: bool,
    /// Whether the scopes of dependent names are written as types, as GCC does against the ABI.
    has_typed_scopes: bool,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, start: &str) -> Option<()> {
        self.eat(start).then_some(())
    }

    /// Takes the code that comes next, if it is one of these, and gives its words.
    fn words_for(&mut self, codes: &[(&str, &'static str)]) -> Option<&'static str> {
        codes.iter().find(|(code, _)| self.eat(code)).map(|(_, words)| *words)
    }

    fn starts(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.rest.starts_with(start))
    }

    fn starts_with_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len())).unwrap_or_default()
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|c| c.is_digit(radix) && !c.is_ascii_lowercase());
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { usize::from_str_radix(digits, radix).ok()?.checked_add(1) }
    }

    /// Items up to and including `end`.
    fn list(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<Tree>) -> Option<Tree> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(Node::List(items).into())
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<Tree>) -> Option<Tree> {
        self.depth += 1;
        let tree = (self.depth <= DEEPEST).then(|| parse(self));
        self.depth -= 1;
        tree?.filter(|tree| tree.height() <= 4 * DEEPEST)
    }

    fn remember(&mut self, tree: Tree) -> Tree {
        self.substitutions.push(tree.clone());
        tree
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_nests_or_doubles_without_end_is_refused() {
        assert_eq!(demangle(&format!("_Z1f{}i", "P".repeat(100_000))), None);
        let doubling: String = (0..9).chain(0..9).map(|level| format!("S_IS{level}_S{level}_E")).collect();
        let pairs: String = ('A'..='Z').map(|level| format!("S_IS{level}_S{level}_E")).collect();
        assert_eq!(demangle(&format!("_Z1f1pIiiE{doubling}{pairs}")), None);
    }
}
