//! The text of the `function` column: a name, followed by its file where another function has the same name.

use std::fmt;

/// The one place that knows how the two parts are joined, as in `helper [left.c]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionLabel<'a> {
    pub name: &'a str,
    /// As much of the end of the file's path as tells the function from its namesakes.
    pub file: Option<&'a str>,
}

impl<'a> FunctionLabel<'a> {
    pub fn parse(label: &'a str) -> Self {
        let parts = label.strip_suffix(']').and_then(|rest| rest.rsplit_once(" ["));
        parts.map_or(Self { name: label, file: None }, |(name, file)| Self { name, file: Some(file) })
    }
}

impl fmt::Display for FunctionLabel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.file.map_or(Ok(()), |file| write!(f, " [{file}]"))
    }
}
