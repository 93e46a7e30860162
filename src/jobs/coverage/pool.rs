//! Adds up the lines and functions of a run's objects by source file, as many objects share a header.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::solved::Code;
use crate::format::gcov::counter;
use crate::store::coverage::within;
use crate::store::coverage::write::{File, Function, Line};

type Numbered<V> = IndexMap<String, V, foldhash::fast::RandomState>;

pub struct Pool {
    first_file_id: i64,
    files: Numbered<PooledFile>,
}

#[derive(Default)]
struct PooledFile {
    functions: Numbered<Function>,
    /// In order, each once.
    lines: Vec<Line>,
}

impl Pool {
    pub fn new(first_file_id: i64) -> Self {
        Self { first_file_id, files: Numbered::default() }
    }

    /// Returns the id of each of the object's functions.
    pub fn add(&mut self, code: Code) -> Result<Vec<Option<i64>>> {
        let mut ids = Vec::with_capacity(code.functions.len());
        for function in code.functions {
            ids.push(
                function
                    .map(|function| self.add_function(&code.files[function.file as usize], function.row))
                    .transpose()?,
            );
        }
        for lines in code.lines.chunk_by(|a, b| a.file == b.file) {
            let path = &code.files[lines[0].file as usize];
            let rows = lines.iter().filter_map(|line| {
                Some(Line { line: line.line, function_id: ids[line.function as usize]?, count: line.count })
            });
            self.file(path).1.add_lines(rows).with_context(|| path.clone())?;
        }
        Ok(ids)
    }

    fn file(&mut self, path: &str) -> (i64, &mut PooledFile) {
        let index = self.files.get_index_of(path);
        let index = index.unwrap_or_else(|| self.files.insert_full(path.to_owned(), PooledFile::default()).0);
        (self.first_file_id + index as i64, &mut self.files[index])
    }

    fn add_function(&mut self, path: &str, function: Function) -> Result<i64> {
        let (file_id, file) = self.file(path);
        let entry = file.functions.entry(function.name.clone());
        let id = within(file_id, entry.index());
        match entry {
            Entry::Vacant(vacant) => drop(vacant.insert(function)),
            Entry::Occupied(known) => {
                add_function(known.into_mut(), &function).with_context(|| format!("function {}", function.name))?;
            }
        }
        Ok(id)
    }

    pub fn into_files(self) -> Result<Vec<File>> {
        let files = (self.first_file_id..).zip(self.files).map(|(id, (path, PooledFile { functions, lines }))| {
            let executions =
                counter(lines.iter().map(|line| i128::from(line.count)).sum()).with_context(|| path.clone())?;
            Ok(File { id, path, text_id: None, functions: functions.into_values().collect(), lines, executions })
        });
        files.collect()
    }
}

impl PooledFile {
    /// `lines` are in order.
    fn add_lines(&mut self, lines: impl Iterator<Item = Line>) -> Result<()> {
        let known = self.lines.len();
        for line in lines {
            match self.lines[..known].binary_search_by_key(&line.line, |known| known.line) {
                Ok(index) => add(&mut self.lines[index].count, line.count)?,
                Err(_) => self.lines.push(line),
            }
        }
        if known > 0 && self.lines.len() > known {
            self.lines.sort_by_key(|line| line.line);
        }
        Ok(())
    }
}

fn add_function(sum: &mut Function, more: &Function) -> Result<()> {
    sum.start_line = sum.start_line.min(more.start_line);
    sum.end_line = sum.end_line.max(more.end_line);
    add(&mut sum.calls, more.calls)?;
    add(&mut sum.line_executions, more.line_executions)?;
    add(&mut sum.block_executions, more.block_executions)
}

fn add(sum: &mut i64, more: i64) -> Result<()> {
    *sum = counter(i128::from(*sum) + i128::from(more))?;
    Ok(())
}
