//! Spells out a C++ function's name as the demangler would.
//!
//! GCC gives no mangled name to a function that is local to its file. Without this, such a function
//! would have one name where it is inlined and another where it is called.

use itertools::Itertools;

use super::entries::{Entry, is_scope};

/// The limit on recursion through nested types and scopes, which may form a loop in damaged DWARF.
const DEEPEST: usize = 12;
/// Marks where a `*` or `&` goes in the type of a function or an array.
const HOLE: &str = "\0";

/// `chain` is a function's entry, followed by those that it refers to.
pub fn function(chain: &[Entry<'_, '_>]) -> Option<String> {
    NamePrinter { budget: 256 }.function(chain, DEEPEST)
}

struct NamePrinter {
    /// How many more entries may be visited.
    budget: usize,
}

impl NamePrinter {
    fn function(&mut self, chain: &[Entry<'_, '_>], depth: usize) -> Option<String> {
        let declared = chain.last()?;
        if let Some(mangled) = chain.iter().find_map(|entry| entry.text(gimli::DW_AT_linkage_name)) {
            return Some(crate::binary::names::stable_name(&mangled));
        }
        let name = chain.iter().find_map(|entry| entry.text(gimli::DW_AT_name))?;
        let scope = self.scope(declared, depth)?;
        // An exported function with no mangled name is `extern "C"`.
        if scope.is_empty() && declared.has(gimli::DW_AT_external) && !name.contains('<') {
            return Some(name);
        }
        let is_template = name.ends_with('>') && !name.starts_with("operator");
        let name = if name.contains("<lambda(") {
            self.with_spelt_arguments(&name, declared, depth).unwrap_or(name)
        } else {
            name
        };
        let returned = if is_template { self.type_of(declared, depth)?.replace(HOLE, "") + " " } else { String::new() };
        Some(format!("{returned}{scope}{}{}", builtin_names(&name), self.parameters(declared, depth)?))
    }

    /// In a template's name GCC writes every lambda of a function alike, so its arguments are spelt out one by one.
    fn with_spelt_arguments(&mut self, name: &str, function: &Entry<'_, '_>, depth: usize) -> Option<String> {
        let mut arguments = Vec::new();
        for child in function.children() {
            match child.tag() {
                gimli::DW_TAG_template_type_parameter => arguments.push(self.type_of(&child, depth)?.replace(HOLE, "")),
                gimli::DW_TAG_template_value_parameter | gimli::DW_TAG_GNU_template_parameter_pack => return None,
                _ => {}
            }
        }
        let (template, _) = name.split_once('<').filter(|_| !arguments.is_empty())?;
        let space = if arguments.last()?.ends_with('>') { " " } else { "" };
        Some(format!("{template}<{}{space}>", arguments.join(", ")))
    }

    /// The qualifiers of an entry, each followed by `::`.
    fn scope(&mut self, entry: &Entry<'_, '_>, depth: usize) -> Option<String> {
        let Some(parent) = entry.parent() else { return Some(String::new()) };
        let depth = depth.checked_sub(1)?;
        Some(match parent.tag() {
            gimli::DW_TAG_subprogram => self.function(&parent.chain(), depth)? + "::",
            _ => self.qualified(&parent, depth)? + "::",
        })
    }

    fn qualified(&mut self, entry: &Entry<'_, '_>, depth: usize) -> Option<String> {
        self.budget = self.budget.checked_sub(1)?;
        let declared = entry.chain().pop()?;
        let name = match declared.text(gimli::DW_AT_name) {
            Some(name) => builtin_names(&name),
            None if entry.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)".to_owned(),
            None => self.closure(&declared, depth).unwrap_or_else(|| "{lambda}".to_owned()),
        };
        Some(self.scope(&declared, depth)? + &name)
    }

    /// A lambda's class, numbered by its place among those of its function.
    fn closure(&mut self, class: &Entry<'_, '_>, depth: usize) -> Option<String> {
        let (mut pending, mut places) = (class.parent()?.children(), Vec::new());
        while let Some(entry) = pending.pop() {
            match entry.tag() {
                gimli::DW_TAG_lexical_block => pending.extend(entry.children()),
                gimli::DW_TAG_structure_type if !entry.has(gimli::DW_AT_name) => places.push(entry.place()),
                _ => {}
            }
        }
        let number = 1 + places.iter().filter(|place| **place < class.place()).count();
        let is_call = |member: &Entry<'_, '_>| member.text(gimli::DW_AT_name).is_some_and(|name| name == "operator()");
        let call = class.children().into_iter().find(is_call);
        let parameters = call.and_then(|call| self.parameters(&call, depth.checked_sub(1)?)).unwrap_or("()".to_owned());
        Some(format!("{{lambda{}#{number}}}", parameters.trim_end_matches(" const")))
    }

    fn parameters(&mut self, function: &Entry<'_, '_>, depth: usize) -> Option<String> {
        let (mut types, mut qualifier) = (Vec::new(), "");
        let unpack = |child: Entry<'_, '_>| child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack;
        let children = function.children();
        for child in
            children.into_iter().flat_map(|child| if unpack(child.clone()) { child.children() } else { vec![child] })
        {
            match child.tag() {
                gimli::DW_TAG_unspecified_parameters => types.push("...".to_owned()),
                gimli::DW_TAG_formal_parameter if child.has(gimli::DW_AT_artificial) => {
                    let this =
                        std::iter::successors(child.follow(gimli::DW_AT_type), |outer| outer.follow(gimli::DW_AT_type));
                    let mut pointee = this.take(4).skip_while(|part| part.tag() != gimli::DW_TAG_pointer_type).skip(1);
                    if pointee.next().is_some_and(|part| part.tag() == gimli::DW_TAG_const_type) {
                        qualifier = " const";
                    }
                }
                // A parameter's own `const` and `restrict` are no part of the signature.
                gimli::DW_TAG_formal_parameter => {
                    types.push(self.type_of(&child, depth)?.trim_end_matches(" const").replace(HOLE, ""))
                }
                _ => {}
            }
        }
        Some(format!("({}){qualifier}", types.iter().format(", ")))
    }

    fn type_of(&mut self, entry: &Entry<'_, '_>, depth: usize) -> Option<String> {
        self.budget = self.budget.checked_sub(1)?;
        let Some(kind) = entry.follow(gimli::DW_AT_type) else { return Some("void".to_owned()) };
        let suffix = match kind.tag() {
            gimli::DW_TAG_pointer_type => "*",
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_const_type => " const",
            gimli::DW_TAG_volatile_type => " volatile",
            gimli::DW_TAG_array_type => {
                let bounds = kind.children().into_iter().map(|range| range.element_count());
                let bounds = bounds.map(|count| count.map_or("[]".to_owned(), |count| format!("[{count}]"))).join("");
                return Some(format!("{} ({HOLE}) {bounds}", self.type_of(&kind, depth)?));
            }
            gimli::DW_TAG_ptr_to_member_type => {
                let class = self.qualified(&kind.follow(gimli::DW_AT_containing_type)?, depth)?;
                let member = self.type_of(&kind, depth)?;
                let space = if member.contains(HOLE) { "" } else { " " };
                return Some(with_suffix(member, &format!("{space}{class}::*")));
            }
            // A type with no name of its own is known by its typedef.
            gimli::DW_TAG_typedef
                if kind
                    .follow(gimli::DW_AT_type)
                    .is_some_and(|named| is_scope(named.tag()) && !named.has(gimli::DW_AT_name)) =>
            {
                return self.qualified(&kind, depth);
            }
            gimli::DW_TAG_typedef | gimli::DW_TAG_restrict_type => "",
            gimli::DW_TAG_subroutine_type => {
                return Some(self.type_of(&kind, depth)? + " (" + HOLE + ")" + &self.parameters(&kind, depth)?);
            }
            _ => return self.qualified(&kind, depth),
        };
        Some(with_suffix(self.type_of(&kind, depth)?, suffix))
    }
}

fn with_suffix(inner: String, suffix: &str) -> String {
    if inner.contains(HOLE) { inner.replacen(HOLE, &format!("{suffix}{HOLE}"), 1) } else { inner + suffix }
}

/// GCC's names for the integer types are not the demangler's.
fn builtin_names(name: &str) -> String {
    const SPELLINGS: [(&str, &str); 8] = [
        ("decltype(nullptr)", "std::nullptr_t"),
        ("long long unsigned int", "unsigned long long"),
        ("long unsigned int", "unsigned long"),
        ("short unsigned int", "unsigned short"),
        ("long int", "long"),
        ("short int", "short"),
        ("__int128 unsigned", "unsigned __int128"),
        ("(anonymous)", "(anonymous namespace)"),
    ];
    SPELLINGS.iter().fold(name.to_owned(), |name, (gcc, demangled)| name.replace(gcc, demangled))
}
