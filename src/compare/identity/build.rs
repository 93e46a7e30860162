//! What is known of one build: its functions, their code and their source.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::unmet::CommonSymbols;
use crate::binary::names::base_name;
use crate::binary::symbols::SymbolTable;
use crate::compare::{OrderedMap, pairing};
use crate::model::{DescribedFrame, FunctionLabel, Map, Set, runtime};
use crate::snapshot::Selection;

/// Where a build is stored. Each source file of a gcov run counts as one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BuildKey {
    Binary(String),
    Counted { run: String, file: String },
}

impl BuildKey {
    /// Whether another run of the same code would have the same key.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Binary(id) if !id.starts_with("run:"))
    }

    /// Equal hashes are equal texts.
    pub fn text_hash(&self, selection: &Selection<'_>, file: &str) -> Result<Option<String>> {
        match self {
            Self::Binary(id) => selection.text_hash("", id, file),
            Self::Counted { run, .. } => selection.text_hash(run, "", file),
        }
    }
}

/// One symbol's code.
pub struct Extent {
    pub address: Option<i64>,
    pub size: Option<i64>,
    pub hash: Option<i64>,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    base_name: OnceCell<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// None if it exists only inlined. Clones make several.
    pub symbols: Vec<Extent>,
    /// Whether format 1 stored it with its tier or position in its name, and so perhaps as several functions.
    pub is_stored_raw: bool,
}

impl Function {
    fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// Takes the name apart as an ingest does now.
    fn drop_runtime_marks(&mut self) {
        let frame = DescribedFrame { name: self.name.clone(), ..DescribedFrame::default() };
        let name = runtime::Frame::parse(&frame.name).name;
        if name != frame.name {
            let DescribedFrame { decl_file, decl_line, .. } = frame.with_position_in_name().into_owned();
            (self.file, self.line) =
                (self.file.take().or(decl_file), self.line.or(decl_line.map(|line| line as usize)));
            (self.name, self.is_stored_raw) = (name.into_owned(), true);
        }
    }

    /// The name without generic arguments and parameters.
    pub fn base_name(&self) -> &str {
        self.base_name.get_or_init(|| base_name(&self.name))
    }

    /// The last part of its file's path, which another checkout shares.
    pub fn file_name(&self) -> Option<&str> {
        self.file.as_deref()?.rsplit('/').next()
    }

    pub fn hash(&self) -> Option<i64> {
        let sum = self.symbols.iter().try_fold(0_i64, |sum, symbol| Some(sum.wrapping_add(symbol.hash?)));
        sum.filter(|_| !self.symbols.is_empty())
    }

    pub fn size(&self) -> Option<i64> {
        let sum = self.symbols.iter().try_fold(0_i64, |sum, symbol| sum.checked_add(symbol.size?));
        sum.filter(|_| !self.symbols.is_empty())
    }
}

/// A source file, in lines.
pub struct Text {
    pub lines: Vec<String>,
}

impl Text {
    pub fn borrowed(&self) -> Vec<&str> {
        self.lines.iter().map(String::as_str).collect()
    }

    /// The line with this number, from 1.
    pub fn line(&self, number: usize) -> Option<&str> {
        self.lines.get(number.checked_sub(1)?).map(String::as_str)
    }

    /// The lines of the function that starts at the line with this number.
    pub fn body(&self, number: usize) -> &[String] {
        &self.lines[pairing::body(&self.lines, number.saturating_sub(1))]
    }
}

pub struct Build<'a> {
    pub selection: &'a Selection<'a>,
    pub key: BuildKey,
    /// By their name in the relations.
    pub functions: OrderedMap<String, Function>,
    /// Whether `functions` also has those that were never sampled.
    pub is_complete: bool,
    /// Whether its unsampled symbols are stored compressed. `functions` then lacks the [`CommonSymbols`].
    pub is_large: bool,
    /// The names of functions that are inlined somewhere in the code that is stored.
    pub inlined: Set<String>,
    /// The other names of bodies that have several, and the function that each is.
    pub aliases: Map<String, String>,
    texts: RefCell<Map<String, Option<Rc<Text>>>>,
    files: OnceCell<Vec<String>>,
}

impl<'a> Build<'a> {
    pub fn load(selection: &'a Selection<'a>, key: &BuildKey, common: &CommonSymbols) -> Result<Self> {
        let mut build = Self {
            selection,
            key: key.clone(),
            functions: OrderedMap::default(),
            is_complete: true,
            is_large: false,
            inlined: Set::default(),
            aliases: Map::default(),
            texts: RefCell::default(),
            files: OnceCell::new(),
        };
        match key {
            BuildKey::Binary(id) => build.load_binary(id, common.others(selection.snapshot.connection(), key)?)?,
            BuildKey::Counted { run, file } => build.load_counted(run, file)?,
        }
        Ok(build)
    }

    /// For a large binary, `unmet` stands in for the symbols that are not stored as rows.
    fn load_binary(&mut self, id: &str, unmet: Option<SymbolTable>) -> Result<()> {
        self.is_large = unmet.is_some();
        // The file's own views do not unpack those.
        let (schema, unmet) = (if self.is_large { "main." } else { "" }, unmet.unwrap_or_default());
        let sql = "SELECT function, name, decl_file, decl_line FROM source_functions WHERE build_id = ?";
        for (function, name, file, line) in self.selection.snapshot.select::<(_, _, _, Option<u32>)>(sql, [id])? {
            let line = line.map(|line| line as usize).filter(|line| *line > 0);
            self.functions.insert(function, Function { file, line, ..Function::named(name) });
        }
        let sql = format!("SELECT function, name, address, size, code_hash FROM {schema}functions WHERE build_id = ?");
        let mut symbols = self.selection.snapshot.select(&sql, [id])?;
        symbols.extend(unmet.symbols.iter().map(|symbol| {
            let (address, size) =
                symbol.extent.map(|(start, size)| (start.0.cast_signed(), size.cast_signed())).unzip();
            (symbol.label(&symbol.name), symbol.name.to_string(), address, size, symbol.code_hash)
        }));
        self.functions.reserve(symbols.len());
        for (function, name, address, size, hash) in symbols {
            let function = self.functions.entry(function).or_insert_with(|| Function::named(name));
            function.symbols.reserve_exact(1);
            function.symbols.push(Extent { address, size, hash });
        }
        if !self.key.is_lasting() {
            self.functions.values_mut().for_each(Function::drop_runtime_marks);
        }
        let sql = "SELECT DISTINCT inline_chain FROM modules CROSS JOIN instructions USING (build_id)
                   WHERE build_id = ? AND has_lines AND inline_chain IS NOT NULL";
        let chains = self.selection.snapshot.select::<(String,)>(sql, [id])?;
        self.inlined = chains.iter().flat_map(|(chain,)| chain.lines()).map(str::to_owned).collect();
        for name in self.inlined.iter().sorted() {
            let bare = FunctionLabel::parse(name).name;
            self.functions.entry(name.clone()).or_insert_with(|| Function::named(bare.to_owned()));
        }
        let sql = format!("SELECT alias, address FROM {schema}function_aliases WHERE build_id = ?");
        let mut aliases = self.selection.snapshot.select::<(String, i64)>(&sql, [id])?;
        aliases.extend(unmet.aliases.into_iter().map(|alias| (alias.name.into(), alias.address.0.cast_signed())));
        let symbols = self
            .functions
            .iter()
            .flat_map(|(name, function)| function.symbols.iter().map(move |at| (at.address, name)));
        let shared: Set<_> = aliases.iter().map(|(_, address)| Some(*address)).collect();
        let bodies: Map<_, _> = symbols.filter(|(address, _)| shared.contains(address)).collect();
        let named = |(alias, address)| Some((alias, (*bodies.get(&Some(address))?).clone()));
        self.aliases = aliases.into_iter().filter_map(named).collect();
        let sql = "SELECT 1 FROM modules WHERE build_id = ? AND has_symbols AND (has_code OR has_lines)
                   AND module <> '[kernel]' AND module NOT LIKE '%.ko'";
        self.is_complete = self.selection.snapshot.exists(sql, [id])?;
        Ok(())
    }

    fn load_counted(&mut self, run: &str, file: &str) -> Result<()> {
        let sql = "SELECT function, start_line FROM coverage_functions WHERE run = ? AND file = ?";
        for (name, line) in self.selection.snapshot.select::<(String, u32)>(sql, [run, file])? {
            let symbols = vec![Extent { address: None, size: None, hash: None }];
            let (file, line) = (Some(file.to_owned()), Some(line as usize));
            self.functions.insert(name.clone(), Function { file, line, symbols, ..Function::named(name) });
        }
        Ok(())
    }

    pub fn text_hash(&self, file: &str) -> Result<Option<String>> {
        self.key.text_hash(self.selection, file)
    }

    pub fn text(&self, file: &str) -> Result<Option<Rc<Text>>> {
        if let Some(known) = self.texts.borrow().get(file) {
            return Ok(known.clone());
        }
        let text = self.text_hash(file)?.map(|hash| self.selection.snapshot.text(&hash)).transpose()?.flatten();
        let text = text.map(|text| Rc::new(Text { lines: text.lines().map(str::to_owned).collect() }));
        self.texts.borrow_mut().insert(file.to_owned(), text.clone());
        Ok(text)
    }

    /// A function's source, without indentation and empty lines.
    pub fn body(&self, function: &Function) -> Result<Option<Vec<String>>> {
        let (Some(file), Some(line)) = (&function.file, function.line) else { return Ok(None) };
        let code = |text: Rc<Text>| {
            text.body(line).iter().map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect()
        };
        Ok(self.text(file)?.map(code))
    }

    /// The text of the lines that were sampled in each function. It stands in for a body whose start is not known.
    pub fn sampled_lines(&self) -> Result<Map<String, Vec<String>>> {
        let BuildKey::Binary(id) = &self.key else { return Ok(Map::default()) };
        let sql =
            "SELECT DISTINCT function, trim(source), line FROM run_modules CROSS JOIN line_costs USING (run, build_id)
                   WHERE build_id = ? AND source IS NOT NULL ORDER BY line";
        let lines = self.selection.snapshot.select::<(String, String, i64)>(sql, [id])?;
        Ok(lines.into_iter().map(|(function, text, _)| (function, text)).into_group_map().into_iter().collect())
    }

    /// This build's file that shares the most of its path's end with `path`, which another checkout has.
    pub fn file_like(&self, path: &str) -> Result<Option<String>> {
        if self.text_hash(path)?.is_some() {
            return Ok(Some(path.to_owned()));
        }
        let files = match (self.files.get(), &self.key) {
            (Some(files), _) => files,
            (None, BuildKey::Counted { file, .. }) => return Ok(Some(file.clone())),
            (None, BuildKey::Binary(id)) => {
                let with_lines = self
                    .selection
                    .snapshot
                    .select("SELECT DISTINCT file FROM source_lines WHERE build_id = ?", [id])?;
                let declaring = self.functions.values().filter_map(|function| function.file.clone());
                self.files
                    .get_or_init(|| with_lines.into_iter().map(|(file,)| file).chain(declaring).unique().collect())
            }
        };
        let shared = |file: &&String| shared_suffix(file, path);
        Ok(files.iter().max_by_key(shared).filter(|file| shared(file) > 0).cloned())
    }
}

/// The number of names that two paths end in alike.
pub fn shared_suffix(one: &str, other: &str) -> usize {
    one.rsplit('/').zip(other.rsplit('/')).take_while(|(a, b)| a == b).count()
}
