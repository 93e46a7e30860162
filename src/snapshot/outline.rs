//! A source file without its text, as a dataset keeps it unless asked for more.
//!
//! Each line becomes a hash, which is enough to tell how lines moved between two builds. It keeps its indentation and
//! its braces, which say where functions end. A reader puts back the lines that the public relations show anyway.

use itertools::Itertools;

use crate::model::Map;

const OPEN: char = '‹';
const CLOSE: char = '›';
const HASH_BITS: u32 = 48;
/// A line as short as `});` tells nothing.
const LONGEST_PLAIN: usize = 4;

fn hash(trimmed: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(trimmed.as_bytes()) >> (u64::BITS - HASH_BITS)
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

pub fn of(text: &str) -> String {
    text.lines().map(|line| format!("{}{}\n", indentation(line), mask(line.trim()))).collect()
}

fn mask(line: &str) -> String {
    let hidden = format!("{OPEN}{:012x}{CLOSE}", hash(line));
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| line.starts_with(prefix));
    if starts(&["//", "/*", "*/", "* ", "# "]) {
        return format!("// {hidden}");
    }
    if line.len() <= LONGEST_PLAIN && !line.contains(char::is_alphanumeric) {
        return line.to_owned();
    }
    let code = line.split("//").next().unwrap_or_default().trim_end();
    let unquoted = ["'{'", "'}'", "\"{\"", "\"}\""].iter().fold(code.to_owned(), |code, it| code.replace(it, ""));
    let braces = unquoted.matches(['{', '}']).join("");
    let keyword = if starts(&["def ", "async def "]) { "def " } else { "" };
    format!("{keyword}{hidden}{braces}{}", if code.ends_with(';') { ";" } else { "" })
}

fn hash_in(line: &str) -> Option<u64> {
    let (before, rest) = line.split_once(OPEN)?;
    let digits = rest.split_once(CLOSE)?.0;
    let is_mask = ["", "//", "def"].contains(&before.trim()) && digits.len() == HASH_BITS as usize / 4;
    u64::from_str_radix(digits, 16).ok().filter(|_| is_mask)
}

/// Whether a line stands for one whose text is not known.
pub fn is_hidden(line: &str) -> bool {
    hash_in(line).is_some()
}

/// The lines whose text is known, from whichever file. Equal lines of two builds are thus both restored, or neither.
#[derive(Default)]
pub struct KnownLines(Map<u64, String>);

impl KnownLines {
    pub fn add(&mut self, line: &str) {
        self.0.entry(hash(line.trim())).or_insert_with(|| line.trim().to_owned());
    }

    pub fn restore(&self, outline: &str) -> String {
        let restore = |line: &str| match hash_in(line).and_then(|hash| self.0.get(&hash)) {
            Some(text) => format!("{}{text}\n", indentation(line)),
            None => format!("{line}\n"),
        };
        outline.lines().map(restore).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_shape_and_the_known_lines_come_back() {
        let text = "// secret\nint secret(void) {\n\tif (c == '{') secret();\n\n  return work;\r\n}\n";
        let mut known = KnownLines::default();
        known.add("    return work;");
        let restored = known.restore(&of(text));
        let shape = regex::Regex::new("‹[0-9a-f]{12}›").unwrap().replace_all(&restored, "_");
        assert_eq!(shape, "// _\n_{\n\t_;\n\n  return work;\n}\n");
        assert_eq!(restored.lines().map(is_hidden).collect_vec(), [true, true, true, false, false, false]);
    }
}
