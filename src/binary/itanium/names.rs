//! The names of functions, classes and what compilers generate.

use super::Parser;
use super::operators::operator;
use super::tree::{Node, Tree, tree};

/// What the last part of a function's name says about its signature.
#[derive(Default)]
pub struct NameFacts {
    /// Whether it is the name of the function itself, whose template arguments later parameters refer to.
    is_function: bool,
    is_template: bool,
    /// A constructor, a destructor or a conversion.
    lacks_return_type: bool,
    has_explicit_object: bool,
    qualifiers: String,
    /// The latest class, which a constructor is named after.
    class: String,
}

const OF_TYPES: [(&str, &str); 4] =
    [("TV", "vtable for "), ("TT", "VTT for "), ("TI", "typeinfo for "), ("TS", "typeinfo name for ")];
const OF_NAMES: [(&str, &str); 3] =
    [("TH", "TLS init function for "), ("TW", "TLS wrapper function for "), ("GV", "guard variable for ")];
const OF_FUNCTIONS: [(&str, &str); 3] =
    [("GTt", "transaction clone for "), ("GTn", "non-transaction clone for "), ("GA", "hidden alias for ")];
const STANDARD_NAMES: [(&str, &str, &str); 6] = [
    ("Sa", "std::allocator", "allocator"),
    ("Sb", "std::basic_string", "basic_string"),
    ("Ss", "std::string", "basic_string"),
    ("Si", "std::istream", "basic_istream"),
    ("So", "std::ostream", "basic_ostream"),
    ("Sd", "std::iostream", "basic_iostream"),
];

impl Parser<'_> {
    pub(super) fn encoding(&mut self) -> Option<Tree> {
        self.nested(|parser| {
            if parser.starts(&["T", "G"]) {
                return parser.special_name();
            }
            let mut facts = NameFacts { is_function: true, ..NameFacts::default() };
            let name = parser.name(&mut facts)?;
            let has_ended = |parser: &Self| parser.rest.is_empty() || parser.starts(&["E", "Q"]);
            if has_ended(parser) {
                return Some(name);
            }
            if parser.eat("Ua9enable_ifI") {
                parser.list("E", Self::template_argument)?;
            }
            let returned = if facts.is_template && !facts.lacks_return_type { Some(parser.type_name()?) } else { None };
            let mut parameters = Vec::new();
            while !(has_ended(parser) || parameters.is_empty() && parser.eat("v")) {
                parameters.push(parser.type_name()?);
            }
            parser.skip_constraint()?;
            let opening = if facts.has_explicit_object { "(this " } else { "(" };
            let signature = tree![name, opening, Node::List(parameters), ")", facts.qualifiers];
            Some(returned.map_or(signature.clone(), |returned| Node::Split(returned, signature).into()))
        })
    }

    /// A `requires` clause is no part of the name that is shown.
    fn skip_constraint(&mut self) -> Option<()> {
        if self.eat("Q") { self.expression().map(drop) } else { Some(()) }
    }

    fn special_name(&mut self) -> Option<Tree> {
        Some(if let Some(words) = self.words_for(&OF_TYPES) {
            tree![words, self.type_name()?]
        } else if let Some(words) = self.words_for(&OF_NAMES) {
            tree![words, self.name(&mut NameFacts::default())?]
        } else if let Some(words) = self.words_for(&OF_FUNCTIONS) {
            tree![words, self.encoding()?]
        } else if self.eat("TC") {
            let (derived, _offset, base) = (self.type_name()?, self.index(10)?, self.type_name()?);
            tree!["construction vtable for ", base, "-in-", derived]
        } else if self.eat("TA") {
            tree!["template parameter object for ", self.template_argument()?]
        } else if self.eat("GR") {
            let name = self.name(&mut NameFacts::default())?;
            self.index(36);
            tree!["reference temporary for ", name]
        } else if self.eat("GI") {
            tree!["initializer for module ", self.module()?]
        } else if self.eat("Tc") {
            self.call_offset().and_then(|_| self.call_offset())?;
            tree!["covariant return thunk to ", self.encoding()?]
        } else {
            self.expect("T")?;
            tree![self.call_offset()?, self.encoding()?]
        })
    }

    fn call_offset(&mut self) -> Option<&'static str> {
        let (numbers, words) = match self.take(1)? {
            "h" => (1, "non-virtual thunk to "),
            "v" => (2, "virtual thunk to "),
            _ => return None,
        };
        for _ in 0..numbers {
            self.eat("n");
            self.index(10)?;
        }
        Some(words)
    }

    pub(super) fn name(&mut self, facts: &mut NameFacts) -> Option<Tree> {
        if self.eat("N") {
            return self.nested_name(facts);
        } else if self.eat("Z") {
            return self.nested(|parser| parser.local_name(facts));
        }
        let is_known = self.starts(&["S"]) && !self.starts(&["St"]);
        let name = match is_known {
            true => self.substitution(facts)?,
            false if self.eat("St") => tree!["std::", self.unqualified_name(facts)?],
            false => self.unqualified_name(facts)?,
        };
        if !self.starts(&["I"]) {
            return Some(name);
        }
        let name = if is_known { name } else { self.remember(name) };
        Some(tree![name, self.arguments_of(facts)?])
    }

    fn local_name(&mut self, facts: &mut NameFacts) -> Option<Tree> {
        let outer_arguments = (!facts.is_function).then(|| self.template_arguments.clone());
        let function = self.encoding()?;
        self.expect("E")?;
        let entity = if self.eat("s") {
            "string literal".into()
        } else {
            if self.eat("d") {
                self.index(10)?;
            }
            self.name(facts)?
        };
        // The number that tells local entities of one name apart.
        if self.eat("__") {
            self.index(10)?;
        } else if self.rest.strip_prefix('_').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            self.take(2)?;
        }
        outer_arguments.into_iter().for_each(|arguments| self.template_arguments = arguments);
        // As a scope, a function is shown without its return type.
        let function = if let Node::Split(_, signature) = function.node() { signature.clone() } else { function };
        Some(tree![function, "::", entity])
    }

    fn nested_name(&mut self, facts: &mut NameFacts) -> Option<Tree> {
        facts.has_explicit_object = self.eat("H");
        facts.qualifiers = self.qualifiers() + self.reference_qualifier();
        let mut name: Option<Tree> = None;
        while !self.eat("E") {
            let part = match name.take() {
                None if self.eat("St") => {
                    name = Some("std".into());
                    continue;
                }
                None if self.starts(&["S"]) => {
                    name = Some(self.substitution(facts)?);
                    continue;
                }
                None if self.starts(&["T"]) => self.template_parameter()?,
                None if self.eat("Dt") || self.eat("DT") => self.decltype()?,
                None => self.unqualified_name(facts)?,
                Some(template) if self.starts(&["I"]) => tree![template, self.arguments_of(facts)?],
                Some(scope) => tree![scope, "::", self.unqualified_name(facts)?],
            };
            // The whole name is remembered only where it is a type.
            name = Some(if self.starts(&["E"]) { part } else { self.remember(part) })
                .filter(|name| name.height() < super::DEEPEST * 4);
            name.as_ref()?;
            self.eat("M");
        }
        name
    }

    pub(super) fn reference_qualifier(&mut self) -> &'static str {
        self.words_for(&[("R", " &"), ("O", " &&")]).unwrap_or_default()
    }

    pub(super) fn substitution(&mut self, facts: &mut NameFacts) -> Option<Tree> {
        if let Some((_, name, class)) = STANDARD_NAMES.iter().find(|(code, ..)| self.eat(code)) {
            facts.class = (*class).to_owned();
            return Some((*name).into());
        }
        self.expect("S")?;
        let index = self.index(36)?;
        let known = self.substitutions.get(index)?.clone();
        if self.starts(&["C", "D", "I"]) {
            facts.class = last_name(&known).unwrap_or_default();
        }
        Some(if let Node::Parameter(index, _) | Node::Unbound(index) = known.node() {
            self.parameter(*index)
        } else {
            known
        })
    }

    pub(super) fn source_name(&mut self) -> Option<&str> {
        let length = self.digits().parse().ok()?;
        self.take(length).map(|name| if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name })
    }

    fn module(&mut self) -> Option<String> {
        let mut module = String::new();
        while self.eat("W") {
            let separator = if self.eat("P") {
                ":"
            } else if module.is_empty() {
                ""
            } else {
                "."
            };
            module = format!("{module}{separator}{}", self.source_name()?);
            self.remember(module.as_str().into());
        }
        Some(module)
    }

    pub(super) fn unqualified_name(&mut self, facts: &mut NameFacts) -> Option<Tree> {
        (facts.is_template, facts.lacks_return_type) = (false, false);
        let module = self.module()?;
        let friend = if self.eat("F") { "friend " } else { "" };
        self.eat("L");
        let mut name = if self.starts_with_digit() {
            facts.class = self.source_name()?.to_owned();
            facts.class.as_str().into()
        } else if self.eat("DC") {
            tree!["[", self.list("E", |parser| parser.source_name().map(Into::into))?, "]"]
        } else if self.starts(&["C", "D"]) {
            facts.lacks_return_type = true;
            let is_inherited = self.starts(&["CI"]);
            let tilde = if self.take(2 + usize::from(is_inherited))?.starts_with('D') { "~" } else { "" };
            if is_inherited {
                self.name(&mut NameFacts::default()).map(|base| self.remember(base))?;
            }
            format!("{tilde}{}", facts.class).into()
        } else if self.eat("Ut") {
            format!("{{unnamed type#{}}}", self.index(10)?.checked_add(1)?).into()
        } else if self.eat("Ub") {
            self.index(10).map(|_| "{block literal}")?.into()
        } else if self.eat("Ul") {
            self.nested(Self::closure)?
        } else if self.eat("cv") {
            facts.lacks_return_type = true;
            // Template arguments that follow are the operator's, and not the type's.
            let target = if self.starts(&["T"]) {
                self.template_parameter().map(|it| self.remember(it))
            } else {
                self.type_name()
            };
            tree!["operator ", target?]
        } else if self.eat("li") {
            format!("operator\"\" {}", self.source_name()?).into()
        } else {
            let (symbol, _) = operator(self.take(2)?)?;
            format!("operator{}{symbol}", if symbol.starts_with(char::is_alphabetic) { " " } else { "" }).into()
        };
        if !module.is_empty() || !friend.is_empty() {
            name = tree![friend, name, if module.is_empty() { module } else { format!("@{module}") }];
        }
        let mut tags = String::new();
        while self.eat("B") {
            tags += &format!("[abi:{}]", self.source_name()?);
        }
        Some(if tags.is_empty() { name } else { tree![name, tags] })
    }

    fn closure(&mut self) -> Option<Tree> {
        let was_in_closure = std::mem::replace(&mut self.is_in_closure, true);
        while self.starts_parameter_declaration() {
            self.parameter_declaration()?;
        }
        self.skip_constraint()?;
        let mut parameters = Vec::new();
        while !(self.starts(&["E", "Q"]) || parameters.is_empty() && self.eat("v")) {
            parameters.push(self.type_name()?);
        }
        self.skip_constraint()?;
        self.expect("E")?;
        self.is_in_closure = was_in_closure;
        Some(tree!["{lambda(", Node::List(parameters), format!(")#{}}}", self.index(10)?.checked_add(1)?)])
    }

    fn starts_parameter_declaration(&self) -> bool {
        self.starts(&["Ty", "Tk", "Tn", "Tt", "Tp"])
    }

    /// What kind of argument a template's parameter takes. It is read only to get past it.
    fn parameter_declaration(&mut self) -> Option<Tree> {
        self.nested(|parser| match parser.take(2)? {
            "Ty" => Some("".into()),
            "Tk" => parser.name(&mut NameFacts::default()),
            "Tn" => parser.type_name(),
            "Tt" => parser
                .list("E", |parser| if parser.eat("Q") { parser.expression() } else { parser.parameter_declaration() }),
            "Tp" => parser.parameter_declaration(),
            _ => None,
        })
    }

    pub(super) fn arguments_of(&mut self, facts: &mut NameFacts) -> Option<Tree> {
        self.expect("I")?;
        facts.is_template = true;
        let mut arguments = Vec::new();
        while !self.starts(&["E", "Q"]) {
            arguments.push(self.template_argument()?);
        }
        if facts.is_function {
            self.template_arguments.clone_from(&arguments);
        }
        self.skip_constraint()?;
        self.expect("E")?;
        Some(tree!["<", Node::List(arguments), ">"])
    }

    pub(super) fn template_argument(&mut self) -> Option<Tree> {
        self.nested(|parser| {
            if parser.starts_parameter_declaration() {
                parser.parameter_declaration().and_then(|_| parser.template_argument())
            } else if parser.eat("X") {
                parser.expression().filter(|_| parser.eat("E"))
            } else if parser.eat("J") || parser.eat("I") {
                let list = parser.list("E", Self::template_argument)?;
                let Node::List(items) = list.node() else { return None };
                Some(Node::Pack(items.clone()).into())
            } else if parser.starts(&["L"]) {
                parser.expression()
            } else {
                parser.type_name()
            }
        })
    }
}

/// The last plain name in a qualified one, before any template arguments.
fn last_name(tree: &Tree) -> Option<String> {
    match tree.node() {
        Node::Text(name) if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
            name.rsplit("::").next().map(str::to_owned)
        }
        Node::Sequence(parts) => parts.iter().rev().find_map(last_name),
        _ => None,
    }
}
