//! OProfile's sample files: hash tables of counts, whose names say what was counted.

use anyhow::{Context, Result, bail, ensure};

use super::bytes::{Cursor, Endian};

const MAGIC: &[u8] = b"DAE\n";
const VERSIONS: std::ops::RangeInclusive<u32> = 0x11..=0x13;
const DESCRIPTOR: u64 = 32;
const NODE: u64 = 16;
const BUCKET: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Image {
    /// A path, or the bare name of a kernel image.
    File(String),
    Anonymous(Region),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// `anon`, or a name such as `[vdso]`. A callee's is always `anon`.
    pub kind: String,
    pub process: i32,
    pub start: u64,
    pub last: u64,
}

/// `APPLICATION/{dep}/IMAGE[/{cg}/CALLEE]/EVENT.COUNT.UNITMASK.TGID.TID.CPU`
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub application: Image,
    pub image: Image,
    /// Present for a file of arcs, whose `image` is the caller's.
    pub callee: Option<Image>,
    pub event: String,
    pub period: u32,
    pub unit_mask: u32,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
}

impl Name {
    /// `name` starts with the application's marker.
    pub fn parse(name: &str) -> Option<Self> {
        fn separated<T: std::str::FromStr>(field: &str) -> Option<Option<T>> {
            if field == "all" { Some(None) } else { field.parse().ok().map(Some) }
        }
        let (images, counted) = name.rsplit_once('/')?;
        let (application, images) = images.split_once("/{dep}/")?;
        let (image, callee) = images.split_once("/{cg}/").map_or((images, None), |(from, to)| (from, Some(to)));
        let [cpu, tid, pid, unit_mask, period, event] = counted.rsplitn(6, '.').collect::<Vec<_>>().try_into().ok()?;
        Some(Self {
            application: Image::parse(application)?,
            image: Image::parse(image)?,
            callee: callee.map_or(Some(None), |callee| Image::parse(callee).map(Some))?,
            event: event.to_owned(),
            period: period.parse().ok()?,
            unit_mask: unit_mask.parse().ok()?,
            pid: separated(pid)?,
            tid: separated(tid)?,
            cpu: separated(cpu)?,
        })
    }
}

impl Image {
    fn parse(text: &str) -> Option<Self> {
        if let Some(path) = text.strip_prefix("{root}").or_else(|| text.strip_prefix("{kern}/")) {
            return Some(Self::File(path.to_owned()));
        }
        let (kind, region) = text.strip_prefix("{anon:")?.rsplit_once("}/")?;
        let [process, start, last] = region.split('.').collect::<Vec<_>>().try_into().ok()?;
        let address = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let (process, start, last) = (process.parse().ok()?, address(start)?, address(last)?);
        Some(Self::Anonymous(Region { kind: kind.to_owned(), process, start, last }))
    }
}

/// The parts of the header that move with the recording machine's C alignment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abi {
    header: u64,
    mtime: u64,
    callee_is_kernel: u64,
}

impl Abi {
    /// 64-bit machines and ARM; i386; 64-bit machines before release 1.0.
    const USUAL: [Self; 3] = [
        Self { header: 72, mtime: 40, callee_is_kernel: 48 },
        Self { header: 64, mtime: 36, callee_is_kernel: 44 },
        Self { header: 88, mtime: 40, callee_is_kernel: 48 },
    ];

    /// Reads a session's `abi` file.
    pub fn parse(text: &str) -> Option<Self> {
        let value = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u16>().ok());
        Some(Self {
            header: value("sizeof_struct_opd_header ")?.into(),
            mtime: value("offsetof_header_mtime ")?.into(),
            callee_is_kernel: value("offsetof_header_cg_to_is_kernel ")?.into(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Counts {
    pub is_kernel: bool,
    pub callee_is_kernel: bool,
    /// The image's modification time, in seconds.
    pub mtime: Option<i64>,
    /// Pairs of key and count, sorted by key. A key is a position or, in a file of arcs, the caller's position in the
    /// upper 32 bits and the callee's in the lower.
    pub counts: Vec<(u64, u32)>,
}

impl Counts {
    /// Uses the layout that fits the file's length, trying `stated` first.
    pub fn parse(bytes: &[u8], stated: Option<Abi>) -> Result<Self> {
        ensure!(bytes.starts_with(MAGIC), "is no OProfile sample file");
        let version = |endian| Cursor::new(&bytes[MAGIC.len()..], endian).u32();
        let is_known = |&endian: &Endian| version(endian).is_ok_and(|version| VERSIONS.contains(&version));
        let Some(endian) = [Endian::Little, Endian::Big].into_iter().find(is_known) else {
            bail!("has version {:#x}, and only 0x11 to 0x13 are known", version(Endian::Little)?);
        };
        let at = |offset: u64| {
            let mut cursor = Cursor::new(bytes, endian);
            cursor.bytes(offset).map(|_| cursor)
        };
        let fits = |abi: &Abi| {
            let capacity = at(abi.header).and_then(|mut descriptor| descriptor.u32());
            capacity
                .is_ok_and(|nodes| abi.header + DESCRIPTOR + u64::from(nodes) * (NODE + BUCKET) == bytes.len() as u64)
        };
        let abi = stated.into_iter().chain(Abi::USUAL).find(fits).context("is cut short, or its length is wrong")?;
        let mut descriptor = at(abi.header)?;
        let (capacity, used) = (descriptor.u32()?, descriptor.u32()?);
        ensure!(used <= capacity, "uses {used} nodes of {capacity}");
        // Node 0 stands for "none".
        let mut nodes = at(abi.header + DESCRIPTOR + NODE)?.take_array(used.saturating_sub(1).into(), NODE)?;
        let mut counts = Vec::new();
        while let Ok(mut node) = nodes.take(NODE) {
            counts.push((node.u64()?, node.u32()?));
        }
        counts.retain(|&(_, count)| count > 0);
        counts.sort_unstable();
        let mut mtime = at(abi.mtime)?;
        let mtime = if abi.callee_is_kernel == abi.mtime + 4 { mtime.u32()?.into() } else { mtime.u64()? };
        Ok(Self {
            is_kernel: at(24)?.u32()? != 0,
            callee_is_kernel: at(abi.callee_is_kernel)?.u32()? != 0,
            mtime: i64::try_from(mtime).ok().filter(|&seconds| seconds > 0),
            counts,
        })
    }
}

/// What `operf.log` says.
#[derive(Debug, Default, PartialEq)]
pub struct Log {
    pub started: Option<jiff::Timestamp>,
    pub lost: i64,
}

impl Log {
    pub fn parse(text: &str) -> Self {
        let started = text.lines().find_map(|line| line.trim().strip_prefix("Profiling started at "));
        let counters = text.lines().filter_map(|line| line.strip_prefix("Nr. ")?.rsplit_once(':'));
        let losses = counters.filter(|(what, _)| what.contains("lost") || what.contains("dropped"));
        let lost = losses.filter_map(|(_, count)| count.trim().parse::<u32>().ok()).map(i64::from).sum();
        Self { started: started.and_then(super::text::ctime), lost }
    }
}
