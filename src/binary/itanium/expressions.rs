//! The expressions in template arguments, `decltype` and `requires` clauses.

use super::Parser;
use super::names::NameFacts;
use super::operators::operator;
use super::tree::{Node, Tree, tree};

const CASTS: [(&str, &str); 4] =
    [("sc", "static_cast"), ("dc", "dynamic_cast"), ("cc", "const_cast"), ("rc", "reinterpret_cast")];
const OF_TYPES: [(&str, &str); 3] = [("st", "sizeof ("), ("at", "alignof ("), ("ti", "typeid (")];
const OF_EXPRESSIONS: [(&str, &str); 6] = [
    ("sz", "sizeof ("),
    ("az", "alignof ("),
    ("te", "typeid ("),
    ("nx", "noexcept ("),
    ("tw", "throw ("),
    ("sZ", "sizeof...("),
];
const NUMBER_SUFFIXES: [(&str, &str); 6] = [("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<Tree> {
        self.nested(|parser| {
            parser.eat("gs");
            Some(if parser.eat("L") {
                parser.literal()?
            } else if parser.starts(&["T"]) {
                let parameter = parser.template_parameter()?;
                parser.with_arguments(parameter)?
            } else if parser.starts_with_digit() || parser.starts(&["sr", "on", "dn"]) {
                parser.unresolved_name()?
            } else if parser.eat("u") {
                tree![parser.source_name()?, "(", parser.list("E", Self::template_argument)?, ")"]
            } else if let Some(cast) = parser.words_for(&CASTS) {
                tree![cast, "<", parser.type_name()?, ">", "(", parser.expression()?, ")"]
            } else if let Some(words) = parser.words_for(&OF_TYPES) {
                tree![words, parser.type_name()?, ")"]
            } else if let Some(words) = parser.words_for(&OF_EXPRESSIONS) {
                tree![words, parser.expression()?, ")"]
            } else {
                let code = parser.take(2)?;
                parser.operation(code)?
            })
        })
    }

    fn operand(&mut self) -> Option<Tree> {
        Some(tree!["(", self.expression()?, ")"])
    }

    fn operation(&mut self, code: &str) -> Option<Tree> {
        Some(match code {
            "fp" if self.eat("T") => "this".into(),
            "fp" => self.function_parameter()?,
            "fL" if self.starts_with_digit() => {
                self.digits();
                self.expect("p").and_then(|()| self.function_parameter())?
            }
            "fl" => tree!["(... ", operator(self.take(2)?)?.0, " ", self.operand()?, ")"],
            "fr" => {
                let symbol = operator(self.take(2)?)?.0;
                tree!["(", self.operand()?, " ", symbol, " ...)"]
            }
            "fL" | "fR" => {
                let symbol = operator(self.take(2)?)?.0;
                tree!["(", self.operand()?, format!(" {symbol} ... {symbol} "), self.operand()?, ")"]
            }
            "cl" => tree![self.expression()?, "(", self.list("E", Self::expression)?, ")"],
            "cp" => tree![self.operand()?, "(", self.list("E", Self::expression)?, ")"],
            "cv" => {
                let target = self.type_name()?;
                let values = if self.eat("_") { self.list("E", Self::expression) } else { self.expression() };
                tree!["(", target, ")(", values?, ")"]
            }
            "tl" => tree![self.type_name()?, "{", self.list("E", Self::expression)?, "}"],
            "il" => tree!["{", self.list("E", Self::expression)?, "}"],
            "di" => tree![".", self.source_name()?, " = ", self.expression()?],
            "dx" => tree!["[", self.expression()?, "] = ", self.expression()?],
            "dX" => tree!["[", self.expression()?, " ... ", self.expression()?, "] = ", self.expression()?],
            "dt" | "pt" => tree![self.expression()?, operator(code)?.0, self.expression()?],
            "ix" | "sy" => tree![self.operand()?, "[", self.expression()?, "]"],
            "qu" => tree![self.operand()?, " ? ", self.operand()?, " : ", self.operand()?],
            "sp" => Node::Expansion(self.expression()?).into(),
            "sP" => tree!["sizeof...(", self.list("E", Self::template_argument)?, ")"],
            "tr" => "throw".into(),
            "nw" | "na" => {
                let (_placement, made) = (self.list("_", Self::expression)?, self.type_name()?);
                self.eat("pi");
                tree![operator(code)?.0, " ", made, "(", self.list("E", Self::expression)?, ")"]
            }
            "so" | "mc" => {
                let (target, whole) = (self.type_name()?, self.expression()?);
                self.take_while(|c| c.is_ascii_digit() || "n_p".contains(c));
                self.expect("E").map(|()| tree!["(", target, ")(", whole, ")"])?
            }
            "rq" | "rQ" => {
                if code == "rQ" {
                    self.list("_", Self::type_name)?;
                }
                tree!["requires { ", self.list("E", Self::requirement)?, " }"]
            }
            "pp" | "mm" if !self.eat("_") => tree![self.operand()?, operator(code)?.0],
            _ => match operator(code)? {
                (symbol, 1) => tree![symbol, self.operand()?],
                (symbol, _) => tree![self.operand()?, symbol, self.operand()?],
            },
        })
    }

    fn function_parameter(&mut self) -> Option<Tree> {
        self.qualifiers();
        Some(format!("{{parm#{}}}", self.index(10)?.checked_add(1)?).into())
    }

    fn requirement(&mut self) -> Option<Tree> {
        match self.take(1)? {
            "T" => self.type_name(),
            "Q" => self.expression(),
            "X" => {
                let expression = self.expression()?;
                self.eat("N");
                Some(if self.eat("R") {
                    tree![expression, " -> ", self.name(&mut NameFacts::default())?]
                } else {
                    expression
                })
            }
            _ => None,
        }
    }

    /// After its `L`.
    fn literal(&mut self) -> Option<Tree> {
        let value = |parser: &mut Self| parser.take_while(|c| c != 'E').replacen('n', "-", 1);
        let literal = if self.eat("_Z") || self.eat("Z") {
            let outer_arguments = self.template_arguments.clone();
            let entity = self.encoding()?;
            self.template_arguments = outer_arguments;
            entity
        } else if let Some(word) =
            self.words_for(&[("b0", "false"), ("b1", "true"), ("Dn0", "nullptr"), ("Dn", "nullptr")])
        {
            word.into()
        } else if let Some(suffix) = self.words_for(&NUMBER_SUFFIXES) {
            (value(self) + suffix).into()
        } else {
            tree!["(", self.type_name()?, ")", value(self)]
        };
        self.expect("E").map(|()| literal)
    }

    fn with_arguments(&mut self, name: Tree) -> Option<Tree> {
        Some(if self.starts(&["I"]) { tree![name, self.arguments_of(&mut NameFacts::default())?] } else { name })
    }

    /// A name whose meaning depends on a template's arguments.
    fn unresolved_name(&mut self) -> Option<Tree> {
        if !self.eat("sr") {
            return self.base_name();
        }
        let is_nested = !self.has_typed_scopes && self.eat("N");
        let mut scopes = Vec::new();
        // GCC writes a whole type where the ABI has a list of scopes.
        if !self.starts_with_digit() {
            let outer = self.type_name()?;
            scopes.extend([self.with_arguments(outer)?, "::".into()]);
        }
        if is_nested || scopes.is_empty() {
            while !self.eat("E") {
                scopes.extend([self.base_name()?, "::".into()]);
            }
        }
        Some(tree![Node::Sequence(scopes), self.base_name()?])
    }

    fn base_name(&mut self) -> Option<Tree> {
        if self.eat("dn") {
            return Some(tree!["~", if self.starts_with_digit() { self.base_name()? } else { self.type_name()? }]);
        }
        self.eat("on");
        let name = self.unqualified_name(&mut NameFacts::default())?;
        self.with_arguments(name)
    }
}
