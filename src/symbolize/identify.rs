//! Gives each of a profile's modules its key, and its row in the store.

use anyhow::Result;
use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_128;

use crate::binary::{Arch, Binary};
use crate::model::facts::{Evidence, Module};
use crate::model::{BuildId, DiagnosticKind, IdSource, ModuleKind, ModuleRef, ModuleWarning, RecordedId};
use crate::store::modules;

/// What is known of a module when it is given a key.
pub struct ModuleDescription<'a> {
    pub reference: &'a ModuleRef,
    pub recorded: Option<RecordedId>,
    pub binary: &'a Binary,
    /// Goes into the key of a module that has neither a build-id nor code to hash.
    pub recording_digest: &'a str,
}

/// Finds or adds the module's row. If different code is stored under its build-id, it gets a key of its own and a
/// warning.
pub fn identify(connection: &Connection, described: &ModuleDescription<'_>) -> Result<(Module, Option<ModuleWarning>)> {
    let ModuleDescription { reference, recorded, binary, .. } = described;
    // Ignore the code hash of a vDSO that has a build-id, because the kernel patches that code to suit the CPU.
    let code_hash = binary
        .code
        .as_ref()
        .map(|code| code.hash())
        .filter(|_| reference.kind != ModuleKind::Vdso || binary.id.is_none());
    let mut clash = None;
    if let Some(id) = binary.id.as_ref().or(recorded.as_ref().map(|recorded| &recorded.id)) {
        let source = recorded
            .as_ref()
            .filter(|recorded| recorded.id.matches(id))
            .map_or(IdSource::File, |recorded| recorded.source);
        let mut module = match stored_with_id(connection, id, binary.id.is_some())? {
            Some(module) => module,
            None => Module {
                short_id: Some(id.short().to_string()),
                ..new_module(connection, described, id.to_string(), source)?
            },
        };
        if code_hash.is_none() || !binary.differs_from(&module) {
            module.id_source = module.id_source.min(source);
            return Ok((complete(connection, module, described, code_hash)?, None));
        }
        let other = module.path.unwrap_or(module.name);
        let message = format!(
            "{} has the build-id {id} of other code, first seen as {other}, and is kept apart by a hash of its own",
            reference.path
        );
        clash = Some(ModuleWarning::new(DiagnosticKind::BuildIdClash, message));
    }
    let (key, source) = match code_hash {
        Some(hash) => (format!("code:{hash}"), IdSource::Code),
        None => (recording_key(described), IdSource::Recording),
    };
    let is_taken = modules::by_key(connection, &key)?.is_some_and(|stored| binary.differs_from(&stored));
    let key = if is_taken {
        // The same code is stored under other function names, so the names go into the key too.
        // Databases hold these keys: the hashed text must stay `KEY Some("COUNT:HASH")` or `KEY None`.
        let names = binary.names_hash().map(|names| names.to_string());
        format!("code:{:032x}", xxh3_128(format!("{key} {names:?}").as_bytes()))
    } else {
        key
    };
    let module =
        modules::by_key(connection, &key)?.map_or_else(|| new_module(connection, described, key, source), Ok)?;
    Ok((complete(connection, module, described, code_hash)?, clash))
}

/// Finds the stored module with a build-id, which a recording may have padded or cut. If `is_whole`, the id was read
/// from a file and replaces the module's key.
pub fn stored_with_id(connection: &Connection, id: &BuildId, is_whole: bool) -> Result<Option<Module>> {
    let (key, short) = (id.to_string(), id.short().to_string());
    let mut candidates = modules::by_short_id(connection, &short)?;
    candidates.sort_by_key(|module| module.key != key);
    let was_abridged = |module: &Module| module.key == short && module.evidence == Evidence::None;
    let found = candidates
        .into_iter()
        .find(|module| module.key == key || if is_whole { was_abridged(module) } else { key == short });
    Ok(found.map(|module| if is_whole { Module { key, ..module } } else { module }))
}

fn recording_key(described: &ModuleDescription<'_>) -> String {
    let ModuleRef { kind, path, name, instance, inode, .. } = described.reference;
    let identity = serde_json::json!([described.recording_digest, kind, path, name, instance, inode]);
    format!("run:{:032x}", xxh3_128(identity.to_string().as_bytes()))
}

fn new_module(
    connection: &Connection,
    described: &ModuleDescription<'_>,
    key: String,
    id_source: IdSource,
) -> Result<Module> {
    Ok(Module {
        id: modules::next_id(connection)?,
        key,
        short_id: None,
        name: described.reference.stable_name(),
        path: Some(described.reference.path.clone()),
        arch: described
            .reference
            .arch
            .as_deref()
            .and_then(|machine| Arch::of_machine(machine).name())
            .map(str::to_owned),
        id_source,
        code_hash: None,
        names_hash: None,
        evidence: Evidence::None,
        settled: true,
        has_symbols: false,
        has_lines: false,
        has_inlines: false,
        has_code: false,
    })
}

fn complete(
    connection: &Connection,
    mut module: Module,
    described: &ModuleDescription<'_>,
    code_hash: Option<&str>,
) -> Result<Module> {
    let arch =
        described.binary.any_file().map(|file| file.arch).or(described.binary.code.as_ref().map(|code| code.arch));
    module.arch = arch.and_then(Arch::name).map(str::to_owned).or(module.arch);
    module.code_hash = module.code_hash.or(code_hash.map(str::to_owned));
    module.names_hash = module.names_hash.or(described.binary.names_hash());
    modules::save(connection, &module)?;
    Ok(module)
}
