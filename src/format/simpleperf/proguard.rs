//! The `mapping.txt` in which ProGuard and R8 say what they renamed.

use std::io::Read;

use anyhow::{Result, ensure};

use crate::format::text::Lines;
use crate::model::Map;

const SYNTHESIZED: &str = "com.android.tools.r8.synthesized";

#[derive(Debug, Default)]
pub struct Renamings {
    /// By obfuscated name.
    classes: Map<String, Class>,
    /// A hash of all mapping files that were read, or 0 if there were none.
    pub hash: u64,
}

#[derive(Debug, Default)]
struct Class {
    original: String,
    /// By obfuscated name: the original `Class.method`. The class is a different one if the method was moved.
    methods: Map<String, String>,
}

impl Renamings {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn read(&mut self, file: impl Read) -> Result<()> {
        let mut lines = Lines::new(file)?;
        let mut class_name = None::<String>;
        // The last line's method, and the one that it displaced.
        let mut displaced = None::<(String, String)>;
        while let Some(line) = lines.next()? {
            self.hash = xxhash_rust::xxh3::xxh3_64_with_seed(line.bytes, self.hash);
            let text = String::from_utf8_lossy(line.bytes);
            let class = class_name.as_ref().and_then(|name| self.classes.get_mut(name));
            if text.trim_start().starts_with('#') {
                if let Some(class) = class.filter(|_| text.contains(SYNTHESIZED)) {
                    class.methods.extend(displaced.take());
                }
                continue;
            }
            let Some((original, obfuscated)) = text.split_once(" -> ") else { continue };
            displaced = None;
            if let Some(obfuscated) = obfuscated.strip_suffix(':') {
                let class = Class { original: original.trim().to_owned(), ..Class::default() };
                self.classes.insert(class_name.insert(obfuscated.to_owned()).clone(), class);
            } else if let (Some(class), Some((method, _))) = (class, original.split_once('(')) {
                let method = method.rsplit(' ').next().unwrap_or(method);
                let whole =
                    if method.contains('.') { method.to_owned() } else { format!("{}.{method}", class.original) };
                displaced = class.methods.insert(obfuscated.to_owned(), whole).map(|old| (obfuscated.to_owned(), old));
            }
        }
        ensure!(class_name.is_some(), "is no ProGuard mapping: it has no line `original.Class -> renamed:`");
        Ok(())
    }

    /// The original of `package.Class.method`, which may have a return type and arguments.
    pub fn original(&self, name: &str) -> Option<String> {
        let name = name.split('(').next()?.rsplit(' ').next()?;
        let (class, method) = name.rsplit_once('.')?;
        let class = self.classes.get(class)?;
        Some(class.methods.get(method).cloned().unwrap_or_else(|| format!("{}.{method}", class.original)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_get_their_originals() {
        let text = "com.x.Grid -> a.b:\r\n    int size -> c\r\n    1:2:void draw(int):7:8 -> c\r\n\
            \x20   3:3:int com.x.Util.min(int,int) -> d\r\n    void lambda$0() -> c\r\n\
            \x20     # {\"id\":\"com.android.tools.r8.synthesized\"}\r\n    void old() -> e\r\n    void new() -> e\r\n";
        let mut renamings = Renamings::default();
        renamings.read(text.as_bytes()).unwrap();
        for (name, original) in [
            ("a.b.c", Some("com.x.Grid.draw")),
            ("void a.b.c(int, a.b)", Some("com.x.Grid.draw")),
            ("a.b.d", Some("com.x.Util.min")),
            ("a.b.e", Some("com.x.Grid.new")),
            ("a.b.z", Some("com.x.Grid.z")),
            ("a.z.c", None),
        ] {
            assert_eq!(renamings.original(name).as_deref(), original, "{name}");
        }
    }
}
