//! A gcov run as the files that gcov and `gcc -fprofile-use` read, in a folder or a zip.

use std::io::Write;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::file::Destination;
use crate::store::coverage::{Object, read};

pub fn write(connection: &Connection, run: &str, path: &Path) -> Result<()> {
    let objects = read::objects(connection, read::run(connection, run)?)?;
    for Object { name, .. } in &objects {
        let inside = Path::new(&format!("{name}.gcda")).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside, "the object {name} would be written outside {}", path.display());
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip")) && !path.is_dir() {
        write_zip(connection, &objects, path)
    } else {
        write_folder(connection, &objects, path)
    }
}

/// Hands over the name and content of each file. A gcno is unpacked only if its name is `wanted`.
fn each_file(
    connection: &Connection,
    objects: &[Object],
    wanted: impl Fn(&str) -> bool,
    mut take: impl FnMut(&str, &[u8]) -> Result<()>,
) -> Result<()> {
    for Object { name, gcda, imports, graph_id, .. } in objects {
        if let Some(gcda) = gcda {
            take(&format!("{name}.gcda"), gcda)?;
        }
        if let Some(imports) = imports {
            take(&format!("{name}.gcda.imports"), imports.as_bytes())?;
        }
        let gcno = format!("{name}.gcno");
        if let Some(id) = graph_id.filter(|_| wanted(&gcno)) {
            take(&gcno, &read::graph(connection, id)?.unpack()?)?;
        }
    }
    Ok(())
}

/// A gcno that is there already stays: it belongs to the object file next to it.
fn write_folder(connection: &Connection, objects: &[Object], folder: &Path) -> Result<()> {
    let write = |name: &str, content: &[u8]| {
        let path = folder.join(name);
        let parent = path.parent().unwrap_or(folder);
        std::fs::create_dir_all(parent).with_context(|| parent.display().to_string())?;
        let mut file = Destination::create(Some(&path))?;
        file.write_all(content)?;
        Ok(file.flush()?)
    };
    each_file(connection, objects, |name| !folder.join(name).exists(), write)
}

fn write_zip(connection: &Connection, objects: &[Object], path: &Path) -> Result<()> {
    // A destination takes its name at its first flush, and the zip writer flushes as it goes.
    let mut zip = ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let add = |name: &str, content: &[u8]| {
        zip.start_file(name, SimpleFileOptions::default())?;
        Ok(zip.write_all(content)?)
    };
    each_file(connection, objects, |_| true, add)?;
    let mut file = Destination::create(Some(path))?;
    file.write_all(zip.finish()?.get_ref())?;
    Ok(file.flush()?)
}
