//! A demangled name as a tree, and its text.

use std::rc::Rc;

use crate::model::limits;

#[derive(Clone)]
pub struct Tree {
    node: Rc<Node>,
    height: usize,
}

pub enum Node {
    Text(String),
    Sequence(Vec<Tree>),
    /// With commas between its items.
    List(Vec<Tree>),
    /// The arguments of a template's parameter pack.
    Pack(Vec<Tree>),
    /// Repeated for each item of the packs in it.
    Expansion(Tree),
    /// A type, and the `*`, `&` or `Class::*` that makes another of it.
    Pointer(Tree, Tree),
    /// A type, and its `const` or `volatile`.
    Qualified(Tree, String),
    /// A function or array type. What points to it stands between its two parts, as in `int (*)(char)`.
    Split(Tree, Tree),
    /// A template's parameter. A later reference to it means the parameter of whichever template is current then.
    Parameter(usize, Tree),
    /// One that came before its argument, as in a constraint or the type of a conversion.
    Unbound(usize),
}

impl Tree {
    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn height(&self) -> usize {
        self.height
    }
}

impl From<Node> for Tree {
    fn from(node: Node) -> Self {
        let below = match &node {
            Node::Text(_) | Node::Unbound(_) => 0,
            Node::Sequence(parts) | Node::List(parts) | Node::Pack(parts) => {
                parts.iter().map(Self::height).max().unwrap_or(0)
            }
            Node::Expansion(inner) | Node::Qualified(inner, _) | Node::Parameter(_, inner) => inner.height,
            Node::Pointer(one, other) | Node::Split(one, other) => one.height.max(other.height),
        };
        Self { node: Rc::new(node), height: below + 1 }
    }
}

impl From<String> for Tree {
    fn from(text: String) -> Self {
        Node::Text(text).into()
    }
}

impl From<&str> for Tree {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A sequence of anything that can become a tree.
macro_rules! tree {
    ($($part:expr),+) => { Tree::from(Node::Sequence(vec![$(Tree::from($part)),+])) };
}
pub(super) use tree;

/// `arguments` are those of the function. `None` if the text would be longer than a name may be.
pub fn print(tree: &Tree, arguments: &[Tree]) -> Option<String> {
    let mut printer = Printer { text: String::new(), steps: 16 * limits::NAME, pack: None, arguments, depth: 0 };
    printer.whole(tree)?;
    Some(printer.text)
}

struct Printer<'t> {
    arguments: &'t [Tree],
    /// An argument may hold its own parameter, so a tree's height does not bound this.
    depth: usize,
    text: String,
    /// How many more nodes may be visited. Parts are shared, so a short name can hold countless empty ones.
    steps: usize,
    /// Within an expansion: the item to print, and the packs' length once one was met.
    pack: Option<(usize, Option<usize>)>,
}

impl<'t> Printer<'t> {
    fn push(&mut self, text: &str) -> Option<()> {
        if text == ">" && self.text.ends_with('>') || text == "<" && self.text.ends_with('<') {
            self.text.push(' ');
        }
        self.text.push_str(text);
        (self.text.len() <= limits::NAME).then_some(())
    }

    fn whole(&mut self, tree: &'t Tree) -> Option<()> {
        self.left(tree)?;
        self.right(tree)
    }

    /// What a parameter or, within an expansion, a pack stands for.
    fn resolved(&mut self, mut tree: &'t Tree) -> Option<&'t Node> {
        loop {
            self.steps = self.steps.checked_sub(1)?;
            let argument = match tree.node() {
                Node::Parameter(_, argument) => argument,
                Node::Unbound(index) if *index < self.arguments.len() => &self.arguments[*index],
                node => return Some(node),
            };
            tree = match (argument.node(), &mut self.pack) {
                (Node::Pack(items), Some((at, length))) => {
                    length.get_or_insert(items.len());
                    items.get(*at)?
                }
                _ => argument,
            };
        }
    }

    fn deeper(&mut self, print: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        (self.depth <= 4 * super::DEEPEST && self.steps > 0).then(|| print(self))??;
        self.depth -= 1;
        Some(())
    }

    /// The type that a pointer points to, and its mark. References to references collapse.
    fn pointee(&mut self, mut to: &'t Tree, mut mark: &'t Tree) -> (&'t Tree, &'t Tree) {
        let reference = |mark: &'t Tree| {
            if let Node::Text(text) = mark.node() { text.starts_with('&').then_some(text.len()) } else { None }
        };
        while let Some(Node::Pointer(inner, inner_mark)) = self.resolved(to)
            && let Some((outer_length, inner_length)) = reference(mark).zip(reference(inner_mark))
        {
            (to, mark) = (inner, if inner_length < outer_length { inner_mark } else { mark });
        }
        (to, mark)
    }

    fn is_split(&mut self, mut tree: &'t Tree) -> bool {
        loop {
            match self.resolved(tree) {
                Some(Node::Qualified(inner, _)) => tree = inner,
                node => return matches!(node, Some(Node::Split(..))),
            }
        }
    }

    fn left(&mut self, tree: &'t Tree) -> Option<()> {
        self.deeper(|printer| printer.left_part(tree))
    }

    fn right(&mut self, tree: &'t Tree) -> Option<()> {
        self.deeper(|printer| printer.right_part(tree))
    }

    fn left_part(&mut self, tree: &'t Tree) -> Option<()> {
        let Some(node) = self.resolved(tree) else { return Some(()) };
        match node {
            Node::Text(text) => self.push(text),
            Node::Sequence(parts) => parts.iter().try_for_each(|part| self.whole(part)),
            Node::List(items) | Node::Pack(items) => {
                let start = self.text.len();
                items.iter().try_for_each(|item| self.item(start, item))
            }
            Node::Expansion(pattern) => self.expand(pattern),
            Node::Pointer(to, mark) => {
                let (to, mark) = self.pointee(to, mark);
                self.left(to)?;
                let opening = if self.is_split(to) {
                    "("
                } else if matches!(mark.node(), Node::Text(_)) {
                    ""
                } else {
                    " "
                };
                self.push(opening)?;
                self.whole(mark)
            }
            Node::Qualified(inner, qualifiers) => {
                self.left(inner)?;
                self.push(qualifiers)
            }
            Node::Split(before, _) => {
                self.left(before)?;
                if self.text.ends_with(' ') { Some(()) } else { self.push(" ") }
            }
            Node::Parameter(..) | Node::Unbound(_) => self.push("auto"),
        }
    }

    fn right_part(&mut self, tree: &'t Tree) -> Option<()> {
        match self.resolved(tree) {
            Some(Node::Pointer(to, mark)) => {
                let (to, _) = self.pointee(to, mark);
                let closing = if self.is_split(to) { ")" } else { "" };
                self.push(closing)?;
                self.right(to)
            }
            Some(Node::Qualified(inner, _)) => self.right(inner),
            Some(Node::Split(before, after)) => {
                self.whole(after)?;
                self.right(before)
            }
            _ => Some(()),
        }
    }

    /// An item of the list whose text begins at `start`. One that is empty gets no comma.
    fn item(&mut self, start: usize, item: &'t Tree) -> Option<()> {
        let before = self.text.len();
        self.push(if before > start { ", " } else { "" })?;
        let after_comma = self.text.len();
        self.whole(item)?;
        self.text.truncate(if self.text.len() == after_comma { before } else { self.text.len() });
        Some(())
    }

    fn expand(&mut self, pattern: &'t Tree) -> Option<()> {
        let (outer, start) = (self.pack.replace((0, None)), self.text.len());
        self.whole(pattern)?;
        match self.pack?.1 {
            None => self.push("...")?,
            Some(0) => self.text.truncate(start),
            Some(length) => (1..length).try_for_each(|at| {
                self.pack = Some((at, Some(length)));
                self.item(start, pattern)
            })?,
        }
        self.pack = outer;
        Some(())
    }
}
