//! What the running kernel can tell about itself. It is of use only if it is the recorded one.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::elf::NoteIterator;

use super::elf::Bytes;
use super::{Elf, files};
use crate::model::{BuildId, ModuleRef};

const NOTES_SIZE: u64 = 1 << 20;

fn release() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}

pub fn is_this_host(module: &ModuleRef) -> bool {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    module.host.as_deref() == Some(host.trim())
}

/// Whether the recorded kernel release is the running one. Without a build-id, this is the best check available.
pub fn has_running_release(module: &ModuleRef) -> bool {
    module.kernel_release.is_some() && module.kernel_release == release()
}

/// The build-id of the running kernel, or of one of its loaded modules.
pub fn running_id(module_name: Option<&str>) -> Option<BuildId> {
    let path = match module_name {
        Some(name) => Path::new("/sys/module").join(name).join("notes/.note.gnu.build-id"),
        None => "/sys/kernel/notes".into(),
    };
    let notes = files::read_bounded(files::open_regular(&path).ok()?, NOTES_SIZE).ok()?;
    let endian = object::NativeEndian;
    let notes = NoteIterator::<object::elf::FileHeader64<_>>::new(endian, 4, &notes).ok()?;
    let mut ids = notes
        .map_while(Result::ok)
        .filter(|note| note.name() == b"GNU" && note.n_type(endian) == object::elf::NT_GNU_BUILD_ID);
    BuildId::new(ids.next()?.desc())
}

/// Where distributions put a release's image.
pub fn image_paths(release: &str) -> [PathBuf; 5] {
    [
        format!("/usr/lib/debug/boot/vmlinux-{release}"),
        format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
        format!("/lib/modules/{release}/build/vmlinux"),
        format!("/boot/vmlinux-{release}"),
        "/boot/vmlinux".to_owned(),
    ]
    .map(PathBuf::from)
}

/// A module's name as the kernel spells it.
pub fn module_name(module: &ModuleRef) -> String {
    module.stable_name().trim_end_matches(".ko").replace('-', "_")
}

/// This process's own vDSO.
pub fn vdso() -> Option<Elf> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mut bytes = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Elf::parse(Path::new("[vdso]"), Bytes::new(bytes)).ok()
}
