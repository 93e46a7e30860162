//! What simpleperf adds to a perf.data file: its own symbols, event names and Java frames.

mod java;
mod places;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::format::perf::{Header, Record};
use crate::format::simpleperf::Extensions;
use crate::format::simpleperf::proguard::Renamings;
use crate::model::{BuildId, DiagnosticKind, LocationIndex, Map, ModuleKind, ModuleRef, ProfileBuilder};
use java::Java;
pub use places::Image;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub show_art_frames: bool,
    pub proguard_mapping_files: Vec<PathBuf>,
}

/// The recorded device, as far as the recording describes it.
pub struct Device {
    extensions: Extensions,
    host: Option<String>,
    arch: Option<String>,
    ids: Map<String, BuildId>,
    /// The run-time address of the kernel's `_text`, once it has been looked for.
    kernel_text: Option<Option<u64>>,
    java: Java,
}

impl Device {
    /// `None` for a recording of Linux perf's. Gives the header simpleperf's names for its events.
    pub fn new(header: &mut Header, options: &Options) -> Result<Option<Self>> {
        let recorder = header.command.as_deref().and_then(|command| command.split(' ').next()?.rsplit('/').next());
        if header.extensions.is_empty() && !recorder.is_some_and(|name| name.starts_with("simpleperf")) {
            return Ok(None);
        }
        header.is_unwound = !header.command.as_ref().is_some_and(|command| command.contains(" --no-unwind"));
        let extensions = Extensions::parse(&std::mem::take(&mut header.extensions), header.endian);
        let named = extensions.events();
        for (index, attribute) in header.attributes.iter_mut().enumerate() {
            let mut candidates = named.get(index).into_iter().chain(&named);
            let found = candidates.find(|(_, kind, config)| (*kind, *config) == (attribute.kind, attribute.config));
            attribute.name = found.map(|(name, ..)| (*name).to_owned()).or(attribute.name.take());
        }
        let mut renamings = Renamings::default();
        for path in &options.proguard_mapping_files {
            let mut read = || renamings.read(std::fs::File::open(path)?);
            read().with_context(|| path.display().to_string())?;
        }
        Ok(Some(Self {
            java: Java::new(&extensions, renamings, options.show_art_frames),
            extensions,
            host: header.host.clone(),
            arch: header.arch.clone(),
            ids: header.build_ids.iter().map(|listed| (listed.path.clone(), listed.id.clone())).collect(),
            kernel_text: None,
        }))
    }

    /// The records to replay before those of the data section.
    pub fn take_initial_records(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.extensions.initial_records)
    }

    pub fn record(&mut self, record: &Record<'_>, header: &Header) {
        self.extensions.record(record.kind, record.body, header.endian);
    }

    /// Whether return addresses were already moved back into their call instructions. simpleperf began to do that at
    /// about the time it added the meta section.
    pub fn has_call_sites(&self) -> bool {
        !self.extensions.meta.is_empty()
    }

    pub fn traces_off_cpu(&self) -> bool {
        self.extensions.meta.get("trace_offcpu").is_some_and(|value| value == "true")
    }

    /// Hides the runtime's frames around Java methods. `frames` are innermost first, and some remain.
    pub fn rewrite(&self, frames: &mut Vec<LocationIndex>) {
        self.java.rewrite(frames);
    }

    pub fn finish(&self, builder: &mut ProfileBuilder<'_>) {
        if self.extensions.damaged > 0 {
            let message = "some of simpleperf's sections or records were damaged, so names may be missing";
            builder.diagnose(DiagnosticKind::MalformedRecord, None, self.extensions.damaged, message);
        }
        let meta = builder.meta();
        meta.format = "simpleperf".to_owned();
        let seconds = self.extensions.meta.get("timestamp").and_then(|seconds| seconds.parse().ok());
        meta.recorded_at = seconds.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()).or(meta.recorded_at);
        meta.clock = self.extensions.meta.get("clockid").cloned().or(meta.clock.take());
    }
}

/// The module at a device's path. Bytecode is no ELF file, and only the profile can name its methods.
pub fn module_at(path: &str) -> ModuleRef {
    let is_generated = ["_jit_app_cache:", "_jit_zygote_cache:", "[JIT "].iter().any(|mark| path.contains(mark));
    let module = match path {
        _ if is_generated => ModuleRef::new(ModuleKind::Jit, path),
        _ if is_bytecode(path) || path.ends_with(".apk") => ModuleRef::new(ModuleKind::Described, path),
        _ => ModuleRef::from_path(path),
    };
    ModuleRef { nearest_line: true, ..module }
}

fn is_bytecode(path: &str) -> bool {
    [".dex", ".vdex", ".jar"].iter().any(|end| path.ends_with(end))
}
