//! Types.

use super::Parser;
use super::names::NameFacts;
use super::tree::{Node, Tree, tree};

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"),
    ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"),
    ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."), ("Dd", "decimal64"), ("De", "decimal128"),
    ("Df", "decimal32"), ("Dh", "half"), ("Di", "char32_t"), ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"),
    ("Dc", "decltype(auto)"), ("Dn", "std::nullptr_t"), ("DF16b", "std::bfloat16_t"),
];

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Option<Tree> {
        if let Some(name) = self.words_for(&BUILT_IN) {
            return Some(name.into());
        } else if self.eat("DF") {
            return Some(format!("_Float{}{}", self.digits(), self.take(1)?.trim_matches('_')).into());
        }
        self.nested(|parser| {
            if parser.starts(&["S"]) && !parser.starts(&["St"]) {
                let known = parser.substitution(&mut NameFacts::default())?;
                return if parser.starts(&["I"]) {
                    parser.instance(known).map(|it| parser.remember(it))
                } else {
                    Some(known)
                };
            }
            parser.new_type().map(|tree| parser.remember(tree))
        })
    }

    fn instance(&mut self, template: Tree) -> Option<Tree> {
        Some(tree![template, self.arguments_of(&mut NameFacts::default())?])
    }

    fn new_type(&mut self) -> Option<Tree> {
        let qualifiers = self.qualifiers();
        Some(if self.starts(&["F", "Do", "DO", "Dw", "Dx"]) {
            self.function_type(qualifiers)?
        } else if !qualifiers.is_empty() {
            Node::Qualified(self.type_name()?, qualifiers).into()
        } else if let Some(mark) = self.words_for(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            Node::Pointer(self.type_name()?, mark.into()).into()
        } else if let Some(word) = self.words_for(&[("C", " _Complex"), ("G", " _Imaginary")]) {
            tree![self.type_name()?, word]
        } else if self.eat("M") {
            let class = self.type_name()?;
            Node::Pointer(self.type_name()?, tree![class, "::*"]).into()
        } else if self.eat("A") {
            let length = self.length()?;
            Node::Split(self.type_name()?, tree!["[", length, "]"]).into()
        } else if self.eat("Dv") {
            let length = self.length()?;
            tree![self.type_name()?, " __vector(", length, ")"]
        } else if let Some(words) = self.words_for(&[("DB", "_BitInt("), ("DU", "unsigned _BitInt(")]) {
            tree![words, self.length()?, ")"]
        } else if self.eat("Dp") {
            Node::Expansion(self.type_name()?).into()
        } else if self.eat("Dt") || self.eat("DT") {
            self.decltype()?
        } else if self.eat("Dy") {
            tree![self.type_name()?, "...[", self.expression()?, "]"]
        } else if let Some(word) = self.words_for(&[("Dk", " auto"), ("DK", " decltype(auto)")]) {
            tree![self.name(&mut NameFacts::default())?, word]
        } else if let Some(word) = self.words_for(&[("Ts", "struct "), ("Tu", "union "), ("Te", "enum ")]) {
            tree![word, self.name(&mut NameFacts::default())?]
        } else if self.starts(&["T"]) {
            let parameter = self.template_parameter()?;
            if self.starts(&["I"]) {
                self.remember(parameter.clone());
                self.instance(parameter)?
            } else {
                parameter
            }
        } else if self.eat("u") {
            self.vendor_name()?
        } else if !self.starts(&["Ut", "Ul", "Ub"]) && self.eat("U") {
            let qualifier = self.vendor_name()?;
            tree![self.type_name()?, " ", qualifier]
        } else {
            self.name(&mut NameFacts::default())?
        })
    }

    fn vendor_name(&mut self) -> Option<Tree> {
        let name = self.source_name()?.into();
        if self.starts(&["I"]) { self.instance(name) } else { Some(name) }
    }

    /// A number, an expression or nothing, and then `_`.
    fn length(&mut self) -> Option<Tree> {
        let length =
            if self.starts_with_digit() || self.starts(&["_"]) { self.digits().into() } else { self.expression()? };
        self.expect("_").map(|()| length)
    }

    pub(super) fn qualifiers(&mut self) -> String {
        let found = [("r", " restrict"), ("V", " volatile"), ("K", " const")].map(|code| self.words_for(&[code]));
        found.into_iter().rev().flatten().collect()
    }

    fn function_type(&mut self, mut qualifiers: String) -> Option<Tree> {
        let throws = if self.eat("Do") {
            " noexcept".into()
        } else if self.eat("DO") {
            tree![" noexcept(", self.list("E", Self::expression)?, ")"]
        } else if self.eat("Dw") {
            tree![" throw(", self.list("E", Self::type_name)?, ")"]
        } else {
            Tree::from("")
        };
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        let (returned, mut parameters) = (self.type_name()?, Vec::new());
        while !(self.starts(&["E", "RE", "OE"]) || parameters.is_empty() && self.eat("v")) {
            parameters.push(self.type_name()?);
        }
        qualifiers += self.reference_qualifier();
        self.expect("E")?;
        Some(Node::Split(returned, tree!["(", Node::List(parameters), ")", qualifiers, throws]).into())
    }

    pub(super) fn decltype(&mut self) -> Option<Tree> {
        Some(tree!["decltype (", self.list("E", Self::expression)?, ")"])
    }

    pub(super) fn template_parameter(&mut self) -> Option<Tree> {
        self.expect("T")?;
        // A parameter of a template inside the current one has no argument yet.
        let is_inner = self.eat("L") && self.index(10).is_some();
        let index = self.index(10)?;
        Some(if is_inner { format!("auto:{}", index.checked_add(1)?).into() } else { self.parameter(index) })
    }

    pub(super) fn parameter(&self, index: usize) -> Tree {
        match self.template_arguments.get(index) {
            _ if self.is_in_closure => Node::Parameter(index, format!("auto:{}", index.saturating_add(1)).into()),
            Some(argument) => Node::Parameter(index, argument.clone()),
            None => Node::Unbound(index),
        }
        .into()
    }
}
