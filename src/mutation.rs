//! Feeds damaged copies of good files to the importers. Each must be taken or refused, soon and without a panic.
//!
//! A short run on the example is part of the tests. `scripts/mutate` makes files of every format for a long one.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::binary::{Locator, SearchPaths, kallsyms, names};
use crate::format::detect::Format;
use crate::import::{self, input::Input};
use crate::jobs::ingest::{self, Naming, Settings};
use crate::model::ProfileBuilder;
use crate::store::Database;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Storing takes far longer than reading, so only one in this many readable inputs goes on to it.
const STORED_ONE_IN: u64 = 64;
const EDGE_VALUES: [u64; 10] = [0, 1, 7, 0x7f, 0xffff, 1 << 31, u32::MAX as u64, 1 << 63, i64::MAX as u64, u64::MAX];

struct Mutator(TestRng);

impl Mutator {
    fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, [seed.to_le_bytes(); 4].as_flattened()))
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound.max(1) as u64) as usize
    }

    fn damage(&mut self, good: &[u8]) -> Vec<u8> {
        let mut bytes = good.to_vec();
        for _ in 0..1 << self.below(4) {
            // Headers and first records say how all the rest is read.
            let reach = if self.below(3) == 0 { bytes.len().min(1024) } else { bytes.len() };
            let (at, other) = (self.below(reach), self.below(bytes.len()));
            let end = bytes.len().min(at + 1 + self.below(64));
            match self.below(10) {
                _ if bytes.is_empty() => break,
                0 | 1 => bytes[at] ^= 1 << self.below(8),
                2 | 3 => bytes[at] = self.below(256) as u8,
                4..=6 => {
                    let (width, value) = (1 << self.below(4), EDGE_VALUES[self.below(EDGE_VALUES.len())]);
                    bytes[at / width * width..]
                        .iter_mut()
                        .zip(value.to_le_bytes())
                        .take(width)
                        .for_each(|(old, new)| *old = new);
                }
                7 => drop(bytes.drain(at..end)),
                8 => drop(bytes.splice(other..other, bytes[at..end].to_vec())),
                _ if self.below(4) == 0 => bytes.truncate(other),
                _ => drop(bytes.splice(at..at, EDGE_VALUES[self.below(EDGE_VALUES.len())].to_string().bytes())),
            }
        }
        bytes
    }
}

struct Trial {
    /// Damaged files are written here, beside good copies of the others.
    folder: PathBuf,
    /// Recordings of the program whose damaged copies are tried.
    recordings: Vec<PathBuf>,
    database: Database,
    read: u64,
}

impl Trial {
    fn try_file(&mut self, path: &Path) -> Result<()> {
        if path.extension().is_some_and(|extension| extension == "elf") {
            self.read += 1;
            let recording = &self.recordings[self.read as usize % self.recordings.len()];
            return self.store(&Input::open(recording)?, path.parent());
        }
        let input = Input::open(path)?;
        if matches!(input.format, Format::Gcov | Format::Counters(_)) {
            return self.store(&input, None);
        }
        let (locator, simpleperf) = (Locator::new(SearchPaths::default())?, Default::default());
        let context = import::Context {
            off_cpu: import::OffCpuTime::AsRecorded,
            timed: &Default::default(),
            locator: &locator,
            simpleperf: &simpleperf,
            progress: &|_| {},
        };
        let mut discard = |_| Ok(());
        let mut builder = ProfileBuilder::new(&mut discard);
        import::read(&input, &context, &mut builder)?;
        builder.finish()?;
        self.read += 1;
        if self.read.is_multiple_of(STORED_ONE_IN) { self.store(&input, None) } else { Ok(()) }
    }

    /// Ingests and removes a run. What was read without an error must also be stored without one of SQLite's.
    fn store(&self, input: &Input, binaries: Option<&Path>) -> Result<()> {
        let mut settings = Settings::default();
        settings.search.symfs.push(binaries.unwrap_or(&self.folder).join("root"));
        settings.sources.disabled = true;
        let naming = Naming { run: Some("damaged".to_owned()), ..Naming::default() };
        let outcome = ingest::ingest(&self.database, input, &naming, &settings, &|_| {});
        assert!(
            !outcome.as_ref().is_err_and(|error| error.chain().any(|cause| cause.is::<rusqlite::Error>())),
            "{outcome:?}"
        );
        outcome?;
        self.database.write(|connection| {
            // A file of counters may have become several runs.
            for run in crate::jobs::snapshot_of(connection).runs(Some("damaged"))? {
                crate::store::remove::run(connection, crate::store::runs::id(connection, &run)?)?;
            }
            crate::store::remove::unused_binaries(connection)
        })
    }
}

/// `program` is the path that the recordings have for the seed named `*.elf`. Returns how many inputs were taken.
fn run(seeds: &[(String, Vec<u8>)], program: &Path, folder: &Path, inputs: u64, seed: u64) -> u64 {
    let in_tree = crate::binary::files::under(&folder.join("root"), program);
    std::fs::create_dir_all(in_tree.parent().unwrap()).unwrap();
    for (name, bytes) in seeds {
        std::fs::write(folder.join(name), bytes).unwrap();
        if name.ends_with(".elf") {
            std::os::unix::fs::symlink(folder.join(name), &in_tree).unwrap();
        }
    }
    let recordings =
        seeds.iter().filter(|(name, _)| name.ends_with(".data")).map(|(name, _)| folder.join(name)).collect();
    let database = Database::in_memory().unwrap();
    let mut trial = Trial { folder: folder.to_owned(), recordings, database, read: 0 };
    let (mut mutator, mut taken) = (Mutator::new(seed), 0);
    for number in 0..inputs {
        // A binary or a gcov file is always stored, and so is chosen less often.
        let is_quick = |name: &str| !name.ends_with(".elf") && !name.contains(".gc") && !name.ends_with(".zip");
        let mut choices = std::iter::repeat_with(|| &seeds[mutator.below(seeds.len())]).take(3).collect::<Vec<_>>();
        choices.sort_by_key(|(name, _)| !is_quick(name) && number % 8 > 0);
        let (name, good) = choices[0];
        let path = folder.join(name);
        replace(&path, &mutator.damage(good));
        let started = Instant::now();
        taken += u64::from(trial.try_file(&path).is_ok());
        assert!(started.elapsed() < TIME_LIMIT, "input {number}, {}, took {:?}", path.display(), started.elapsed());
        replace(&path, good);
    }
    taken
}

/// The old file may still be mapped.
fn replace(path: &Path, bytes: &[u8]) {
    std::fs::remove_file(path).unwrap();
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn a_damaged_recording_or_binary_is_taken_or_refused() {
    let example =
        |name: &str| std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/grid").join(name)).unwrap();
    let seeds = [("grid.data".to_owned(), example("grid.data")), ("grid.elf".to_owned(), example("grid"))];
    let (folder, inputs) = (tempfile::tempdir().unwrap(), 400);
    let taken = run(&seeds, Path::new("/tmp/grid/grid"), folder.path(), inputs, 1);
    assert!(0 < taken && taken < inputs, "{taken}");
}

#[test]
fn a_damaged_heap_profile_is_taken_or_refused() {
    let seeds = [
        (
            "heaptrack",
            "v 10400 3\nX ./app\ns 4 /app\ns 4 main\ni 1010 1 2 1 7\nt 1 0\nt 1 1\na 40 2\n+ 0\n+ 0\n- 0\nc 9\n# strings: 2\n",
        ),
        ("raw", "v 10400 3\nx 4 /app\nm 1 -\nm 1 x 1000 0 800\nt 1010 0\nt 1020 1\n+ 40 2 7000\n- 7000\n"),
        (
            "massif",
            "cmd: ./app\ntime_unit: i\nsnapshot=0\nmem_heap_B=90\nheap_tree=peak\nn2: 90 (heap allocation functions)\n \
             n1: 80 0x1010: keep (a.c:3)\n  n0: 80 0x1020: main (in /app)\n n0: 10 in 1 place\n",
        ),
        (
            "dhat",
            r#"{"dhatFileVersion":2,"mode":"heap","pps":[{"tb":90,"tbk":2,"gb":8,"fs":[1,2]}],"ftbl":["[root]","0x10: f (a.c:3)","0x20: ???"]}"#,
        ),
        (
            "v8",
            r#"{"head":{"callFrame":{"functionName":"a"},"selfSize":8,"children":[{"callFrame":{"functionName":"b\""},"selfSize":9}]}}"#,
        ),
    ];
    let seeds = seeds.map(|(name, text)| (name.to_owned(), text.as_bytes().to_vec()));
    let (folder, inputs) = (tempfile::tempdir().unwrap(), 2000);
    let taken = run(&seeds, Path::new("/app"), folder.path(), inputs, 1);
    assert!(0 < taken && taken < inputs, "{taken}");
}

#[test]
fn damaged_names_and_side_files_are_read_as_far_as_they_go() {
    let mut dump = [0x4a69_5444u32, 1, 40, 62, 0, 7, 0, 0, 0, 0, 0, 62].map(u32::to_le_bytes).as_flattened().to_vec();
    dump.extend([9u64, 7, 0x1000, 0x1000, 4, 1].map(u64::to_le_bytes).as_flattened());
    dump.extend(b"f\0\x90\x90\x90\xc3");
    assert_eq!(crate::format::jit::dump(&dump).unwrap().loads[0].code.bytes.len(), 4);
    let texts = "_ZN2ns3sumIiEEvPKT_.cold _RINvCs1234_4demo6crunchhEB2_ a::operator<<(é) x.isra.0@@V_1\n1000 20 f\nffff81000000 T _text [m]";
    let mut mutator = Mutator::new(1);
    for _ in 0..5000 {
        let damaged = mutator.damage(&dump);
        let code = crate::format::jit::dump(&damaged)
            .into_iter()
            .flat_map(|dump| dump.loads)
            .map(|load| load.code.bytes.len());
        assert!(code.max().unwrap_or(0) <= damaged.len());
        let damaged = mutator.damage(texts.as_bytes());
        let text = String::from_utf8_lossy(&damaged);
        assert!(crate::format::jit::map(&text).count().max(kallsyms::lines(&text).count()) <= text.lines().count());
        assert!(text.split(' ').all(|raw| !names::base_name(&names::stable_name(raw)).is_empty()));
    }
}

#[test]
#[ignore = "takes minutes, and needs the files that scripts/mutate makes"]
fn the_long_run() {
    let setting = |name: &str| std::env::var(format!("PIPA_MUTATION_{name}")).unwrap();
    let work = PathBuf::from(setting("FOLDER"));
    let read = |entry: walkdir::DirEntry| {
        (entry.file_name().to_string_lossy().into_owned(), std::fs::read(entry.path()).unwrap())
    };
    let seeds: Vec<_> = walkdir::WalkDir::new(work.join("seeds"))
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(read)
        .collect();
    let inputs = setting("INPUTS").parse().unwrap();
    let taken = run(&seeds, &work.join("spin"), &work.join("inputs"), inputs, setting("SEED").parse().unwrap());
    println!("{inputs} inputs from {} files: {taken} taken, {} refused", seeds.len(), inputs - taken);
    assert!(0 < taken && taken < inputs);
}
