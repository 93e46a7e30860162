//! What simpleperf adds to a perf.data file.

use std::path::PathBuf;

use crate::model::{ModuleKind, ModuleRef};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub show_art_frames: bool,
    pub proguard_mapping_files: Vec<PathBuf>,
}

/// The module at a device's path. Bytecode is no ELF file, and only the profile can name its methods.
pub fn module_at(path: &str) -> ModuleRef {
    let is_bytecode = [".dex", ".vdex", ".jar", ".apk"].iter().any(|end| path.ends_with(end));
    let module = match path {
        _ if path.starts_with("[JIT ") => ModuleRef::new(ModuleKind::Jit, path),
        _ if is_bytecode => ModuleRef::new(ModuleKind::Described, path),
        _ => ModuleRef::from_path(path),
    };
    ModuleRef { nearest_line: true, ..module }
}
