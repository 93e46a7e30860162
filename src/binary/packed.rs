//! Compressed files and archives, recognised by their content.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use super::files;
use crate::model::{interrupt, limits};

/// How many leading bytes are needed to recognise a compression or archive format.
pub const HEAD: u64 = 512;
/// The xz decoder's memory limit, as a header may ask for gigabytes. It is enough for `xz -9`.
const XZ_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn decoder<'a>(self, packed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Xz => {
                let stream = xz2::stream::Stream::new_stream_decoder(XZ_MEMORY, xz2::stream::CONCATENATED)?;
                Box::new(xz2::read::XzDecoder::new_stream(packed, stream))
            }
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    Tar,
    Zip,
}

impl Archive {
    pub fn of(head: &[u8]) -> Option<Self> {
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            Some(Self::Zip)
        } else {
            (head.get(257..262) == Some(b"ustar")).then_some(Self::Tar)
        }
    }
}

pub fn head(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    files::open_regular(path)?.take(length).read_to_end(&mut head)?;
    Ok(head)
}

/// Writes the regular files of a zip or tar file, compressed or not, below `folder`. Links are
/// left out, so nothing can lead outside it. `budget` is the most bytes to write.
pub fn extract(archive: &Path, folder: &Path, budget: u64) -> Result<()> {
    let head = head(archive, HEAD)?;
    let file = BufReader::new(files::open_regular(archive)?);
    let mut writer = EntryWriter { folder, budget, left: budget, entries: 0 };
    if Archive::of(&head) == Some(Archive::Zip) {
        let mut zip = zip::ZipArchive::new(file)?;
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            let name = entry.enclosed_name().context("an entry's path leads outside the archive")?;
            writer.write(&name, entry.is_file().then_some(entry))?;
        }
        return Ok(());
    }
    let stream = match Compression::of(&head) {
        Some(compression) => compression.decoder(file)?,
        None => Box::new(file),
    };
    for entry in tar::Archive::new(stream).entries()? {
        let entry = entry?;
        let name = entry.path()?.into_owned();
        let kind = entry.header().entry_type();
        writer.write(&name, (kind.is_file() || kind.is_gnu_sparse()).then_some(entry))?;
    }
    Ok(())
}

struct EntryWriter<'a> {
    folder: &'a Path,
    budget: u64,
    left: u64,
    entries: usize,
}

impl EntryWriter<'_> {
    fn write(&mut self, name: &Path, content: Option<impl Read>) -> Result<()> {
        interrupt::check()?;
        self.entries += 1;
        ensure!(self.entries <= limits::ARCHIVE_ENTRIES, "has more than {} entries", limits::ARCHIVE_ENTRIES);
        let Some(content) = content else { return Ok(()) };
        let climbs = name.components().any(|part| part == Component::ParentDir);
        ensure!(!climbs, "the entry {} leads outside the archive", name.display());
        let target = files::under(self.folder, name);
        std::fs::create_dir_all(target.parent().unwrap_or(self.folder))?;
        let written = io::copy(&mut content.take(self.left + 1), &mut File::create(&target)?)
            .with_context(|| name.display().to_string())?;
        self.left = self.left.checked_sub(written).ok_or_else(|| files::too_large(self.budget))?;
        Ok(())
    }
}
