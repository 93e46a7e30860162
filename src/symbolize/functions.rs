//! Groups symbols into functions. Those with the same name and source file are one function, and different functions of
//! one name get their file appended to their label.

use std::path::{Component, Path};

use itertools::Itertools;

use crate::binary::names;
use crate::model::FunctionLabel;
use crate::model::facts::{Function, FunctionIndex};
use crate::model::{Map, Set, runtime};

/// Stands between the file and the position in an origin.
const POSITION_MARK: char = '\n';

#[derive(Default)]
pub struct Definition<'a> {
    pub name: &'a str,
    pub decl_file: Option<&'a str>,
    pub decl_line: Option<u32>,
    pub decl_column: Option<u32>,
    /// `Some` if the symbol table has several functions of this name. It holds the source file listed for this one, or
    /// `None` for the global one.
    pub listed_in: Option<Option<&'a str>>,
}

impl Definition<'_> {
    /// What tells it from others of its name: its file, and for an anonymous function its position there.
    fn origin(&self) -> Option<String> {
        if let Some((file, line)) = self.decl_file.zip(self.decl_line).filter(|_| runtime::is_anonymous(self.name)) {
            // Padded, so that origins sort by position.
            let (file, column) = (file.trim_start_matches('/'), self.decl_column.unwrap_or(0));
            return Some(format!("{file}{POSITION_MARK}{line:010}:{column:010}"));
        }
        self.decl_file.and_then(origin_of).or_else(|| self.listed_in?.map(str::to_owned))
    }
}

#[derive(Default)]
pub struct Functions {
    by_name: Map<String, Vec<FunctionIndex>>,
    /// The functions that a position tells apart. A program may have many thousands of one name.
    by_position: Map<(String, String), FunctionIndex>,
    /// The functions whose label may have to change, because they gained a namesake or a source file.
    touched: Set<FunctionIndex>,
}

impl Functions {
    pub fn new(functions: &[Function]) -> Self {
        let mut table = Self::default();
        for (index, function) in functions.iter().enumerate() {
            table.by_name.entry(function.name.clone()).or_default().push(FunctionIndex::new(index));
            table
                .by_position
                .extend(position_key(&function.name, &function.origin).map(|key| (key, FunctionIndex::new(index))));
        }
        table
    }

    pub fn intern(&mut self, definition: &Definition<'_>, functions: &mut Vec<Function>) -> FunctionIndex {
        let origin = definition.origin();
        let group = self.by_name.get(definition.name).map_or(&[][..], Vec::as_slice);
        // If only one function has this name, an unknown source file on either side still counts as a match.
        let is_same = |known: &Function| {
            known.origin == origin
                || (group.len() == 1 && definition.listed_in.is_none() && (origin.is_none() || known.origin.is_none()))
        };
        let key = position_key(definition.name, &origin);
        let found = match &key {
            Some(key) if group.len() > 1 => self.by_position.get(key),
            _ => group.iter().find(|index| is_same(&functions[index.index()])),
        };
        if let Some(&index) = found {
            self.by_position.extend(key.map(|key| (key, index)));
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
        self.by_position.extend(key.map(|key| (key, index)));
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

    /// Appends to namesakes as much of their paths as tells them apart, and numbers those of one file in order of
    /// position. Returns the functions that changed.
    pub fn label(&self, functions: &mut [Function]) -> Vec<FunctionIndex> {
        let names = self.touched.iter().map(|index| &functions[index.index()].name).unique();
        let groups: Vec<_> = names.map(|name| &self.by_name[name]).collect();
        for group in groups.iter().filter(|group| group.len() > 1) {
            let in_order = group.iter().sorted_by_key(|index| &functions[index.index()].origin);
            let file_of = |index: &&FunctionIndex| {
                functions[index.index()].origin.as_deref()?.split(POSITION_MARK).next().map(str::to_owned)
            };
            let by_file = in_order.into_group_map_by(file_of);
            let most = by_file.keys().flatten().map(|file| file.split('/').count()).max().unwrap_or(1);
            let tells_apart = |&parts: &usize| {
                by_file.keys().map(|file| file.as_deref().map(|file| last_parts(file, parts))).all_unique()
            };
            let parts = (1..most).find(tells_apart).unwrap_or(most);
            for (file, members) in &by_file {
                for (index, number) in members.iter().zip(1..) {
                    let end = file.as_deref().map(|file| last_parts(file, parts));
                    let end = end.map(|end| if members.len() > 1 { format!("{end}#{number}") } else { end.to_owned() });
                    let function = &mut functions[index.index()];
                    function.label = FunctionLabel { name: &function.name, file: end.as_deref() }.to_string();
                }
            }
        }
        groups.into_iter().flatten().copied().sorted().collect()
    }
}

/// The column in the origin of a function that its position tells apart.
pub fn column_in(origin: Option<&str>) -> Option<u32> {
    origin?.split_once(POSITION_MARK)?.1.split_once(':')?.1.parse().ok()
}

fn position_key(name: &str, origin: &Option<String>) -> Option<(String, String)> {
    origin.as_ref().filter(|origin| origin.contains(POSITION_MARK)).map(|origin| (name.to_owned(), origin.clone()))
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
        // One of Node's own modules, such as `node:internal/fs/utils`.
        None if decl_file.contains(':') => Some(decl_file.to_owned()),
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
