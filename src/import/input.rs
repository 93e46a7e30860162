//! Turns whatever the user names into plain files of one known format, with a digest.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tempfile::TempDir;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::folder;
pub use super::folder::Member;
use crate::binary::files;
use crate::binary::packed::{self, Archive, Compression};
use crate::format::detect::{self, Format};
use crate::model::mapping::{self, Mapping, Stamp};
use crate::model::{interrupt, limits};

const FOREIGN: &str = "is not a profile: expected perf.data, simpleperf, perf script text, pprof, folded stacks, \
    JFR, a V8, speedscope or Firefox profile, the output of callgrind, massif, DHAT or heaptrack, \
    an OProfile session, gcov files, a report of perf stat or sar, the results of a benchmark harness, or a pipa-db database";
/// Pieces of a file are hashed in parallel. Changing the size would change every digest.
const DIGEST_PIECE: u64 = 4 << 20;

pub struct Input {
    /// The start of a default run name.
    pub stem: String,
    /// The path that the user gave, or `None` for standard input. Side files are looked for next to it.
    pub origin: Option<PathBuf>,
    pub format: Format,
    /// Never empty. A format of one file has one; a folder's are in order of name.
    pub members: Vec<Member>,
    /// The folder that an archive was unpacked into.
    pub unpacked: Option<PathBuf>,
    pub digest: String,
    pub modified: Option<jiff::Timestamp>,
    /// Its compression or archive ended early, and the members hold what came before that.
    pub cut_short: bool,
    /// Of each member, before it was read.
    stamps: Vec<Option<Stamp>>,
    _scratch: Option<TempDir>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let origin = (path != "-").then(|| path.to_owned());
        let metadata = origin.as_deref().map(Path::metadata).transpose()?;
        let mut unpacker = Unpacker::default();
        let stored = match &metadata {
            Some(metadata) if metadata.is_file() || metadata.is_dir() => path.to_owned(),
            Some(_) => unpacker.spool(File::open(path)?, u64::MAX)?,
            None => unpacker.spool(io::stdin().lock(), u64::MAX)?,
        };
        let base_name =
            origin.as_deref().and_then(|path| Some(std::path::absolute(path).ok()?.file_name()?.to_owned()));
        let base_name = base_name.map_or("stdin".into(), PathBuf::from);
        let (format, members) = unpacker.unpack(stored, &base_name)?;
        let modified = metadata.and_then(|metadata| metadata.modified().ok()?.try_into().ok());
        Ok(Self {
            stem: stem(&base_name),
            origin,
            format,
            stamps: stamps(&members),
            digest: mapping::unless_changed(|| digest(&members))?,
            members,
            unpacked: unpacker.archive_folder,
            modified,
            cut_short: unpacker.cut_short,
            _scratch: unpacker.scratch,
        })
    }

    /// Fails if the files no longer hold what the digest is of. More may have been appended.
    pub fn ensure_unchanged(&self) -> Result<()> {
        let is_same = stamps(&self.members) == self.stamps || digest(&self.members).is_ok_and(|now| now == self.digest);
        ensure!(is_same, "it changed while it was read, so nothing was stored; try again");
        Ok(())
    }

    /// The file of a format that has only one.
    pub fn file(&self) -> &Member {
        &self.members[0]
    }

    pub fn size(&self) -> u64 {
        self.members.iter().map(|member| member.size).sum()
    }
}

/// Whether the file at `path` was changed after a profile was `written`.
pub fn is_newer(path: &str, written: Option<jiff::Timestamp>) -> bool {
    let changed = std::fs::metadata(path).and_then(|file| file.modified()).ok().and_then(|time| time.try_into().ok());
    changed.zip(written).is_some_and(|(changed, written): (jiff::Timestamp, _)| changed > written)
}

fn stamps(members: &[Member]) -> Vec<Option<Stamp>> {
    members.iter().map(|member| Some(Stamp::of(&member.path.metadata().ok()?))).collect()
}

fn stem(base_name: &Path) -> String {
    let packing = ["gz", "xz", "zst", "zstd", "bz2"].map(std::ffi::OsStr::new);
    let packed = base_name.extension().is_some_and(|extension| packing.contains(&extension));
    let name = if packed { base_name.with_extension("") } else { base_name.to_owned() };
    // Replace `,` and `=`, which would make the run's name parse as a selector.
    name.file_stem().unwrap_or_default().to_string_lossy().replace([',', '='], "_")
}

#[derive(Default)]
struct Unpacker {
    scratch: Option<TempDir>,
    layers: usize,
    archive_folder: Option<PathBuf>,
    cut_short: bool,
}

impl Unpacker {
    fn unpack(&mut self, mut path: PathBuf, base_name: &Path) -> Result<(Format, Vec<Member>)> {
        let budget = limits::unpacked(path.metadata()?.len());
        for _ in 0..=limits::NESTING {
            if path.is_dir() {
                match folder::survey(&path)? {
                    folder::Survey::Profile(format, members) => return Ok((format, members)),
                    folder::Survey::OneFile(inner) => path = inner,
                }
            }
            let head = packed::head(&path, detect::HEAD)?;
            ensure!(!head.is_empty(), "is empty");
            if let Some(compression) = Compression::of(&head) {
                path = self.spool(compression.decoder(File::open(&path)?)?, budget)?;
            } else if Archive::of(&head).is_some() {
                let folder = self.next_path()?;
                std::fs::create_dir(&folder)?;
                packed::extract(&path, &folder, budget)?;
                path = self.archive_folder.insert(folder).clone();
            } else {
                let format = detect::by_content(&head).context(FOREIGN)?;
                if format == Format::Gcov && path.extension().is_some_and(|end| end == "gcda" || end == "gcno") {
                    return Ok((format, folder::gcov_partners(&path)));
                }
                let size = path.metadata()?.len();
                return Ok((format, vec![Member { name: base_name.to_owned(), path, size }]));
            }
        }
        bail!("is packed more than {} layers deep", limits::NESTING)
    }

    fn next_path(&mut self) -> Result<PathBuf> {
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            None => self.scratch.insert(TempDir::with_prefix("pipa-db-")?),
        };
        self.layers += 1;
        Ok(scratch.path().join(self.layers.to_string()))
    }

    /// Copies a stream to a file. The format is checked on the first piece, so that an endless stream that is no
    /// profile fails at once.
    fn spool(&mut self, mut stream: impl Read, budget: u64) -> Result<PathBuf> {
        let path = self.next_path()?;
        let mut file = File::create(&path)?;
        let mut piece = Vec::new();
        let mut written = 0;
        loop {
            interrupt::check()?;
            piece.clear();
            let outcome = stream.by_ref().take(detect::HEAD).read_to_end(&mut piece);
            match outcome {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.cut_short = true,
                Err(error) => return Err(error).context("cannot be unpacked"),
                Ok(_) => {}
            }
            if written == 0 && !piece.is_empty() {
                let packed = Compression::of(&piece).is_some() || Archive::of(&piece).is_some();
                ensure!(packed || detect::by_content(&piece).is_some(), FOREIGN);
            }
            written += piece.len() as u64;
            ensure!(written <= budget, "unpacks to something {}", files::too_large(budget));
            ensure!(written > 0 || !self.cut_short, "is cut short before any content");
            file.write_all(&piece).context("cannot write a temporary copy")?;
            if (piece.len() as u64) < detect::HEAD {
                return Ok(path);
            }
        }
    }
}

fn digest(members: &[Member]) -> Result<String> {
    let mut whole = Xxh3::new();
    let hashes = members.par_iter().map(piece_hashes).collect::<io::Result<Vec<_>>>()?;
    for (member, hashes) in members.iter().zip(hashes) {
        if members.len() > 1 {
            whole.update(member.name.as_os_str().as_encoded_bytes());
        }
        hashes.iter().for_each(|hash| whole.update(&hash.to_le_bytes()));
    }
    Ok(format!("{:032x}", whole.digest128()))
}

fn piece_hashes(member: &Member) -> io::Result<Vec<u128>> {
    let file = File::open(&member.path)?;
    let hash = |piece: u64| {
        let start = piece * DIGEST_PIECE;
        Ok(xxh3_128(&Mapping::of_part(&file, start..member.size.min(start + DIGEST_PIECE))?))
    };
    (0..member.size.div_ceil(DIGEST_PIECE)).into_par_iter().map(hash).collect()
}
