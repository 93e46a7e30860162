//! Java frames: the runtime's frames around them, compiled twins of interpreted methods, and obfuscated names.

use std::sync::Arc;

use itertools::Itertools;

use crate::format::simpleperf::proguard::Renamings;
use crate::format::simpleperf::{Extensions, FileKind, Symbol};
use crate::model::{LocationIndex, Map};

#[derive(Clone, Debug, PartialEq)]
enum Role {
    Java(Option<Arc<str>>),
    /// A compiled method that is billed to its bytecode.
    Twin(Arc<str>),
    Runtime,
    /// The runtime's way into a native method.
    Trampoline,
}

pub struct Java {
    /// The file and start of each method of a dex file.
    bytecode: Map<Arc<str>, (Arc<str>, u64)>,
    renamings: Renamings,
    show_runtime: bool,
    /// The role of each location. Ordinary native code has no entry.
    roles: Map<LocationIndex, Role>,
}

impl Java {
    pub fn new(extensions: &Extensions, renamings: Renamings, show_runtime: bool) -> Self {
        let dex_files = extensions.files.iter().filter(|(_, file)| file.kind == FileKind::Dex);
        let methods = dex_files.sorted_by_key(|(path, _)| *path).flat_map(|(path, file)| {
            let path: Arc<str> = path.as_str().into();
            file.symbols.iter().map(move |symbol| (symbol.name.clone(), (path.clone(), symbol.start)))
        });
        Self { bytecode: methods.collect(), renamings, show_runtime, roles: Map::default() }
    }

    /// The dex file and the start of the method that a compiled one was made from.
    pub fn bytecode_of(&self, compiled: &Symbol) -> Option<(&str, u64)> {
        self.bytecode.get(&compiled.name).map(|(path, start)| (&**path, *start))
    }

    /// Whether a file holds methods compiled ahead of time, and there is a mapping to restore their names by.
    pub fn renames(&self, path: &str) -> bool {
        !self.renamings.is_empty() && [".odex", ".oat", ".dex"].iter().any(|end| path.ends_with(end))
    }

    /// A hash of the ProGuard mappings. It keeps modules apart when one recording is stored with different mappings.
    pub fn naming(&self) -> u64 {
        self.renamings.hash
    }

    pub fn original(&self, name: &str) -> Option<String> {
        self.renamings.original(name)
    }

    pub fn note_method(&mut self, location: LocationIndex, name: Option<Arc<str>>, is_twin: bool) {
        match name {
            Some(name) if is_twin => drop(self.roles.insert(location, Role::Twin(name))),
            name => drop(self.roles.entry(location).or_insert(Role::Java(name))),
        }
    }

    pub fn note_native(&mut self, location: LocationIndex, path: &str, name: Option<&str>) {
        if name.is_some_and(|name| name.ends_with("jni_trampoline")) {
            self.roles.insert(location, Role::Trampoline);
        } else if path.ends_with("/libart.so") || path.ends_with("/libartd.so") {
            self.roles.insert(location, Role::Runtime);
        }
    }

    pub fn rewrite(&self, frames: &mut Vec<LocationIndex>) {
        if self.roles.is_empty() {
            return;
        }
        let mut stack: Vec<_> = frames.iter().map(|frame| (*frame, self.roles.get(frame))).collect();
        if !self.show_runtime {
            stack = without_runtime(&stack);
        }
        // A method that was compiled while it ran is on the stack in both forms, so drop the compiled one.
        let callers = stack.iter().skip(1).map(|(_, role)| *role).chain([None]);
        let kept = stack.iter().zip(callers).filter(|((_, role), caller)| {
            !matches!((role, caller), (Some(Role::Twin(name)), Some(Role::Java(Some(caller)))) if name == caller)
        });
        *frames = kept.map(|((frame, _), _)| *frame).collect();
    }
}

type Frame<'a> = (LocationIndex, Option<&'a Role>);

/// Drops each unbroken run of runtime frames next to a Java frame, but keeps a frame that a JNI trampoline calls.
fn without_runtime<'a>(stack: &[Frame<'a>]) -> Vec<Frame<'a>> {
    let is_runtime = |frame: &Frame<'_>| matches!(frame.1, Some(Role::Runtime | Role::Trampoline));
    let is_java =
        |at: Option<usize>| matches!(at.and_then(|at| stack.get(at)), Some((_, Some(Role::Java(_) | Role::Twin(_)))));
    let mut kept = Vec::with_capacity(stack.len());
    let mut start = 0_usize;
    for run in stack.chunk_by(|callee, caller| is_runtime(callee) == is_runtime(caller)) {
        if is_runtime(&run[0]) && (is_java(start.checked_sub(1)) || is_java(Some(start + run.len()))) {
            kept.extend(run.windows(2).filter(|pair| pair[1].1 == Some(&Role::Trampoline)).map(|pair| pair[0]));
        } else {
            kept.extend(run);
        }
        start += run.len();
    }
    kept
}
