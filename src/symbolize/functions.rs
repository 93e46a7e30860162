//! Groups symbols into functions. Those with the same name and source file are one function, and different functions of
//! one name get their file appended to their label.

use std::path::{Component, Path};

use itertools::Itertools;

use crate::binary::names;
use crate::model::FunctionLabel;
use crate::model::facts::{Function, FunctionIndex};
use crate::model::{Map, Set};

#[derive(Default)]
pub struct Definition<'a> {
    pub name: &'a str,
    pub decl_file: Option<&'a str>,
    pub decl_line: Option<u32>,
    /// `Some` if the symbol table has several functions of this name. It holds the source file listed for this one, or
    /// `None` for the global one.
    pub listed_in: Option<Option<&'a str>>,
}

#[derive(Default)]
pub struct Functions {
    by_name: Map<String, Vec<FunctionIndex>>,
    /// The functions whose label may have to change, because they gained a namesake or a source file.
    touched: Set<FunctionIndex>,
}

impl Functions {
    pub fn new(functions: &[Function]) -> Self {
        let mut table = Self::default();
        for (index, function) in functions.iter().enumerate() {
            table.by_name.entry(function.name.clone()).or_default().push(FunctionIndex::new(index));
        }
        table
    }

    pub fn intern(&mut self, definition: &Definition<'_>, functions: &mut Vec<Function>) -> FunctionIndex {
        let origin = definition.decl_file.and_then(origin_of).or_else(|| definition.listed_in?.map(str::to_owned));
        let group = self.by_name.get(definition.name).map_or(&[][..], Vec::as_slice);
        // If only one function has this name, an unknown source file on either side still counts as a match.
        let is_same = |known: &Function| {
            known.origin == origin
                || (group.len() == 1 && definition.listed_in.is_none() && (origin.is_none() || known.origin.is_none()))
        };
        if let Some(&index) = group.iter().find(|index| is_same(&functions[index.index()])) {
            let known = &mut functions[index.index()];
            if known.decl_file.is_none() && definition.decl_file.is_some() {
                (known.decl_file, known.decl_line) = (definition.decl_file.map(str::to_owned), definition.decl_line);
                known.origin = origin;
                self.touched.insert(index);
            }
            return index;
        }
        let index = FunctionIndex::new(functions.len());
        if !group.is_empty() {
            self.touched.insert(index);
        }
        self.by_name.entry(definition.name.to_owned()).or_default().push(index);
        functions.push(Function {
            label: definition.name.to_owned(),
            name: definition.name.to_owned(),
            base_name: names::base_name(definition.name),
            origin,
            decl_file: definition.decl_file.map(str::to_owned),
            decl_line: definition.decl_line,
        });
        index
    }

    /// Appends to namesakes as much of their paths as tells them apart. Returns the functions that changed.
    pub fn label(&self, functions: &mut [Function]) -> Vec<FunctionIndex> {
        let groups: Vec<_> =
            self.touched.iter().map(|index| &self.by_name[&functions[index.index()].name]).unique().collect();
        for group in groups.iter().filter(|group| group.len() > 1) {
            let origins: Vec<_> = group.iter().map(|index| functions[index.index()].origin.clone()).collect();
            let most = origins.iter().flatten().map(|origin| origin.split('/').count()).max().unwrap_or(1);
            let ends = |parts: usize| {
                origins.iter().map(move |origin| origin.as_deref().map(|origin| last_parts(origin, parts)))
            };
            let parts = (1..most).find(|&parts| ends(parts).all_unique()).unwrap_or(most);
            for (index, end) in group.iter().zip(ends(parts)) {
                let function = &mut functions[index.index()];
                function.label = FunctionLabel { name: &function.name, file: end.as_deref() }.to_string();
            }
        }
        groups.into_iter().flatten().copied().sorted().collect()
    }
}

fn last_parts(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(at, _)| &path[at + 1..])
}

/// The path that tells a function from others of its name. Rust needs none, as its names are unique. A header gives
/// only its base name, as compilation units reach it by different paths.
fn origin_of(decl_file: &str) -> Option<String> {
    let path = Path::new(decl_file);
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("rs") => None,
        None | Some("h" | "hh" | "hpp" | "hxx" | "tcc" | "inl" | "ipp" | "inc") => {
            Some(last_parts(decl_file, 1).to_owned())
        }
        Some(_) => {
            let mut parts = Vec::new();
            for part in path.components() {
                match part {
                    Component::Normal(name) => parts.push(name.to_string_lossy()),
                    Component::ParentDir => drop(parts.pop()),
                    _ => {}
                }
            }
            Some(parts.join("/"))
        }
    }
}
