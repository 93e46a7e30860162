//! Turns copies of stacks into call chains while the program runs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use super::activity::{MappedCode, RawSample, StackCopy};
use super::procfs;
use crate::binary::{Elf, Locator, SearchPaths, kernel};
use crate::import::RangeMap;
use crate::model::{BuildId, Ending, FileOffset, IdSource, Map, ModuleKind, ModuleRef, RecordedId};
use crate::unwind::{Convention, FrameTable, Step, Unwinder};

/// A perf.data record holds 64 KiB, of which the kernel's frames need a part.
const MOST_USER_FRAMES: usize = 7000;

/// Each part starts with the address at which it was interrupted, and goes on with return addresses.
#[derive(Clone)]
pub struct Chain {
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
    pub ending: Ending,
}

impl Chain {
    pub fn none() -> Self {
        Self { kernel: Vec::new(), user: Vec::new(), ending: Ending::NotRecorded }
    }
}

/// The binaries that a recorder has met, shared by all its recordings.
#[derive(Default)]
pub struct UnwindTables {
    images: Mutex<Map<ImageKey, Arc<Image>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ImageKey {
    module: ModuleRef,
    /// The file's inode and time of change, where no build-id tells one build from the next.
    version: Option<(u64, i64, i64)>,
}

struct Image {
    module: ModuleRef,
    /// Read when the first stack passes through the binary.
    table: OnceLock<Option<Mutex<FrameTable>>>,
}

impl UnwindTables {
    /// `None` for memory that no binary backs.
    fn image(&self, code: &MappedCode) -> Option<Arc<Image>> {
        static VDSO_ID: LazyLock<Option<BuildId>> = LazyLock::new(|| kernel::vdso()?.id);
        let mut module = ModuleRef::from_path(&code.path);
        let recorded = |id: BuildId| RecordedId { id, source: IdSource::Mapping };
        let mut version = None;
        match module.kind {
            // A 32-bit program has another vDSO than ours.
            ModuleKind::Vdso if code.start >> 32 != 0 => {
                (module.id, module.kernel_release) =
                    (VDSO_ID.clone().map(recorded), procfs::kernel_setting("osrelease"));
            }
            ModuleKind::File if code.id.is_some() => module.id = code.id.clone().map(recorded),
            ModuleKind::File => {
                let file = Path::new(&code.path).metadata().ok();
                // Another file may be at that path by now, or in the program's own mount namespace.
                let file = file.filter(|file| code.inode.is_none_or(|(inode, _)| inode == file.ino()))?;
                version = Some((file.ino(), file.ctime(), file.ctime_nsec()));
            }
            _ => return None,
        }
        let mut images = self.images.lock().unwrap_or_else(PoisonError::into_inner);
        let image = images.entry(ImageKey { module: module.clone(), version }).or_insert_with(|| {
            module.id = module.id.take().or_else(|| Elf::open(Path::new(&code.path)).ok()?.id.map(recorded));
            Arc::new(Image { module, table: OnceLock::new() })
        });
        Some(image.clone())
    }
}

impl Image {
    fn table(&self) -> Option<&Mutex<FrameTable>> {
        let read = || FrameTable::new(&Locator::new(SearchPaths::default()).ok()?.find(&self.module)).map(Mutex::new);
        self.table.get_or_init(read).as_ref()
    }
}

#[derive(Clone)]
struct Mapping {
    /// The run-time address of the file's first byte.
    origin: u64,
    image: Option<Arc<Image>>,
}

/// The code that one process has mapped.
#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: RangeMap<Mapping>,
}

impl AddressSpace {
    /// Also gives `code` its build-id, where the recorder knew none.
    pub fn map(&mut self, code: &mut MappedCode, tables: &UnwindTables) {
        let image = tables.image(code);
        code.id = code.id.take().or_else(|| Some(image.as_ref()?.module.id.as_ref()?.id.clone()));
        let mapping = Mapping { origin: code.start.wrapping_sub(code.offset), image };
        self.mappings.insert(code.start..code.start.saturating_add(code.length), mapping);
    }

    pub fn chain(&self, sample: RawSample) -> Chain {
        let mut chain = match &sample.stack {
            Some(stack) => self.unwind(stack, &sample.frame_pointer_chain),
            None => Chain { user: sample.frame_pointer_chain, ending: Ending::Unknown, ..Chain::none() },
        };
        // While the kernel starts or ends a program, the saved registers point to memory that is not there.
        let has_no_stack = sample.stack.is_none_or(|stack| stack.bytes.is_empty());
        let is_unmapped = chain.user.first().is_some_and(|&pc| self.mappings.get(pc).is_none());
        if !sample.kernel_chain.is_empty() && (has_no_stack || is_unmapped) {
            chain.ending = Ending::Unknown;
            chain.user.retain(|_| !is_unmapped);
        }
        Chain { kernel: sample.kernel_chain, ..chain }
    }

    /// `frame_pointer_chain` continues a stack that is larger than its copy, where the program keeps frame pointers.
    pub fn unwind(&self, stack: &StackCopy, frame_pointer_chain: &[u64]) -> Chain {
        let register = |number: u32| *stack.registers.get(number as usize)?;
        let convention = Convention::of_recording(None, stack.is_32_bit);
        let Some(mut unwinder) = convention.and_then(|it| Unwinder::new(it, register, &stack.bytes)) else {
            return Chain { user: frame_pointer_chain.to_vec(), ending: Ending::Unknown, ..Chain::none() };
        };
        let mut user = Vec::new();
        let mut ending = loop {
            let address = unwinder.address().0;
            // Readers of the file step back by one from every address but the first.
            let as_written = |address: u64, depth: usize| address.wrapping_add(u64::from(depth > 0));
            let (mapping, depth) = (self.mappings.get(address), user.len());
            if mapping.is_some() || depth == 0 {
                user.push(as_written(address, depth));
            }
            let Some(mapping) = mapping else { break Ending::UnmappedAddress };
            let table = mapping.image.as_ref().and_then(|image| image.table());
            let table = table.map(|table| table.lock().unwrap_or_else(PoisonError::into_inner));
            match unwinder.step(table.as_deref().map(|table| (table, FileOffset(address.wrapping_sub(mapping.origin)))))
            {
                Step::End(ending) => break ending,
                _ if user.len() == MOST_USER_FRAMES => break Ending::FrameLimit,
                Step::LeftTrampoline(address) => user[depth] = as_written(address.0, depth),
                Step::Caller => {}
            }
        };
        if let Some(passed) = unwinder.frame_records_passed().filter(|_| ending != Ending::Complete) {
            let further = frame_pointer_chain.iter().skip(1 + passed);
            let depth = user.len();
            user.extend(further.take_while(|&&address| self.mappings.get(address).is_some()));
            if user.len() > depth {
                ending = Ending::Unknown;
            }
        }
        Chain { kernel: Vec::new(), user, ending }
    }
}
