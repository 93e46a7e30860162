//! A binary as a recording describes it, before any file is opened.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{BuildId, ModuleWarning, RecordedId, UNKNOWN};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ModuleKind {
    /// An ELF file, to be looked for. `archive.apk!/entry` names one inside a zip file.
    File,
    Kernel,
    KernelModule,
    Vdso,
    /// Generated code that the profile or a side file describes.
    Jit,
    /// Executable memory that nothing describes.
    Anonymous,
    /// Something that is no ELF file, and that only the profile can name: a dex file, a script.
    Described,
    /// No mapping at all.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModuleRef {
    pub kind: ModuleKind,
    pub path: String,
    pub id: Option<RecordedId>,
    /// Replaces the name that the kind and path would give.
    pub name: Option<String>,
    /// Keeps apart modules that are otherwise described alike, such as two files that took turns at one path.
    pub instance: u64,
    /// The mapped file's inode number and generation.
    pub inode: Option<(u64, u64)>,
    /// Whether another file replaced this one during the recording, so that the file now at `path` is the wrong one.
    pub is_superseded: bool,
    /// The recording machine's name and architecture, which tell whether a file here may be the one.
    pub host: Option<String>,
    pub arch: Option<String>,
    /// For the kernel, its modules and the vDSO: the release, as `uname -r` prints it.
    pub kernel_release: Option<String>,
    /// For a kernel module and the vDSO: the id of its kernel.
    pub kernel_id: Option<BuildId>,
    /// A time, in seconds since 1970, by which the recording had ended.
    pub recorded_before: Option<i64>,
    /// The file's modification time, in seconds, where that is all that identifies it.
    pub mtime: Option<i64>,
    /// For the kernel and its modules: the address that positions count from, on the recorded boot.
    pub load_address: Option<u64>,
    /// Whether an address with no line takes the nearest one before it, as simpleperf's tools do.
    pub nearest_line: bool,
    /// Problems with this module that the recording itself shows.
    #[serde(rename = "findings")]
    pub warnings: Vec<ModuleWarning>,
    #[serde(skip)]
    pub code: Option<Arc<JitCode>>,
}

/// One load of generated code. Positions in it are addresses from 0.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct JitCode {
    pub name: String,
    /// The `e_machine` of an ELF header.
    pub machine: u16,
    pub bytes: Vec<u8>,
    /// In order of offset.
    pub lines: Vec<JitLine>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct JitLine {
    pub offset: u64,
    pub file: String,
    pub line: u32,
}

impl ModuleRef {
    pub fn new(kind: ModuleKind, path: &str) -> Self {
        Self {
            kind,
            path: path.to_owned(),
            id: None,
            name: None,
            instance: 0,
            inode: None,
            is_superseded: false,
            host: None,
            arch: None,
            kernel_release: None,
            kernel_id: None,
            recorded_before: None,
            mtime: None,
            load_address: None,
            nearest_line: false,
            warnings: Vec::new(),
            code: None,
        }
    }

    pub fn unknown() -> Self {
        Self::new(ModuleKind::Unknown, UNKNOWN)
    }

    /// Tells the kind from a path as perf prints it.
    pub fn from_path(path: &str) -> Self {
        static KERNEL_MODULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.ko(\.(xz|zst|gz))?$"));
        static PERF_MAP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^perf-\d+\.map$"));
        let path = path.strip_suffix(" (deleted)").unwrap_or(path);
        let base = base_name(path);
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
        let kind = if path.is_empty() || path == UNKNOWN {
            return Self::unknown();
        } else if starts(&["[kernel.kallsyms]", "[kernel]"]) || base == "vmlinux" || base.starts_with("vmlinux-") {
            ModuleKind::Kernel
        } else if KERNEL_MODULE.is_match(path) {
            ModuleKind::KernelModule
        } else if starts(&["[vdso"]) {
            ModuleKind::Vdso
        } else if PERF_MAP.is_match(base) {
            ModuleKind::Jit
        } else if starts(&["//anon", "[anon", "[heap]", "[stack", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV"]) {
            ModuleKind::Anonymous
        } else if starts(&["["]) {
            ModuleKind::Described
        } else {
            ModuleKind::File
        };
        Self::new(kind, path)
    }

    /// The name that holds across builds.
    pub fn stable_name(&self) -> String {
        if let Some(name) = &self.name {
            return name.clone();
        }
        match self.kind {
            ModuleKind::Kernel => "[kernel]".to_owned(),
            ModuleKind::Vdso => "[vdso]".to_owned(),
            ModuleKind::Jit => "[jit]".to_owned(),
            ModuleKind::Anonymous => "[anon]".to_owned(),
            ModuleKind::Unknown => UNKNOWN.to_owned(),
            ModuleKind::File | ModuleKind::KernelModule | ModuleKind::Described => stable_module_name(&self.path),
        }
    }
}

/// A path's base name without a library's version, Cargo's hash or a kernel module's packing.
pub fn stable_module_name(path: &str) -> String {
    static INJECTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^jitted-\d+-\d+\.so$"));
    static RULES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        [
            (pattern(r"\.so(\.\d[\w.+-]*)$"), ".so"),
            (pattern(r"-[0-9a-f]{16}(\.so)?$"), "$1"),
            (pattern(r"-\d+(\.\d+)+[a-z]?\.so$"), ".so"),
            (pattern(r"\.ko\.(xz|zst|gz)$"), ".ko"),
        ]
    });
    let base = base_name(path);
    if INJECTED.is_match(base) {
        return "[jit]".to_owned();
    }
    let name = RULES.iter().fold(base.to_owned(), |name, (rule, kept)| rule.replace(&name, *kept).into_owned());
    if name.is_empty() { UNKNOWN.to_owned() } else { name }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn pattern(text: &str) -> Regex {
    regex::RegexBuilder::new(text).unicode(false).build().expect("the pattern is a constant")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_hold_across_builds() {
        for (path, name) in [
            ("/usr/lib/libz.so.1.2.13", "libz.so"),
            ("/lib/libc-2.27.so", "libc.so"),
            ("/t/deps/bench-0123456789abcdef", "bench"),
            ("/t/librustc_driver-0123456789abcdef.so", "librustc_driver.so"),
            ("/t/libLLVM.so.22.1-rust-1.95.0-stable", "libLLVM.so"),
            ("/lib/modules/6.1/ext4.ko.xz", "ext4.ko"),
            ("/usr/bin/python3.11", "python3.11"),
            ("/opt/app (deleted)", "app"),
            ("[kernel.kallsyms]_text", "[kernel]"),
            ("/tmp/jitted-12-1.so", "[jit]"),
        ] {
            assert_eq!(ModuleRef::from_path(path).stable_name(), name);
        }
    }
}
