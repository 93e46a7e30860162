//! A module imports only from the rows above its own.

use regex::Regex;

use crate::support::project;

const ROWS: [&[&str]; 10] = [
    &["model"],
    &["format", "binary", "store", "git"],
    &["unwind", "disasm"],
    &["import", "symbolize", "engine"],
    &["snapshot", "sampler"],
    &["compare"],
    &["jobs", "query"],
    &["report", "export", "measure"],
    &["cli", "api", "mutation"],
    &["python", "lib", "main"],
];

fn row(module: &str) -> usize {
    ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module} is in no row"))
}

#[test]
fn imports_follow_the_layers() {
    let import = Regex::new(r"crate::(\w+|\{)").unwrap();
    let climb = Regex::new(r"(super::)+").unwrap();
    let mut imports = 0;
    for entry in walkdir::WalkDir::new(project("src")).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(project("src")).unwrap();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let own = path.with_extension("").iter().next().unwrap().to_str().unwrap().to_owned();
        let text = std::fs::read_to_string(entry.path()).unwrap();
        for found in import.captures_iter(&text).filter(|found| found[1] != own) {
            assert!(row(&found[1]) < row(&own), "{} imports {}", path.display(), &found[1]);
            imports += 1;
        }
        // Climbing to the crate's root would get around the check above.
        let depth = entry.depth() - usize::from(path.ends_with("mod.rs"));
        let code = text.split("#[cfg(test)]").next().unwrap();
        let highest = climb.find_iter(code).map(|found| found.len() / "super::".len()).max().unwrap_or(0);
        assert!(highest < depth, "{} reaches the root through super", path.display());
    }
    assert!(imports > 100);
}

#[test]
fn formats_open_no_paths_and_know_no_sql() {
    for entry in walkdir::WalkDir::new(project("src/format")).into_iter().map(Result::unwrap) {
        let text = std::fs::read_to_string(entry.path()).unwrap_or_default();
        for word in ["rusqlite", "File::open", "fs::read"] {
            assert!(!text.contains(word), "{} uses {word}", entry.path().display());
        }
    }
}
