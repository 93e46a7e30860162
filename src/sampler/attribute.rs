//! `perf_event_attr`, which both `perf_event_open` and a perf.data file take.

use super::request::Rate;

pub const HARDWARE: u32 = 0;
pub const SOFTWARE: u32 = 1;
pub const CYCLES: u64 = 0;
pub const CPU_CLOCK: u64 = 0;
pub const TASK_CLOCK: u64 = 1;
pub const DUMMY: u64 = 9;
/// perf files its off-CPU samples under this software event.
pub const BPF_OUTPUT: u64 = 10;

/// The bits of [`EventAttribute::flags`], on a little-endian machine.
pub mod flag {
    pub const DISABLED: u64 = 1;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQUENCY: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_KERNEL_CHAIN: u64 = 1 << 21;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCK_ID: u64 = 1 << 25;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const BUILD_ID: u64 = 1 << 34;
}

/// The fields that we set. All others are 0.
#[derive(Clone, Copy, Default)]
pub struct EventAttribute {
    pub kind: u32,
    pub config: u64,
    /// The period, or the frequency with [`flag::FREQUENCY`].
    pub period: u64,
    pub sample_type: u64,
    pub flags: u64,
    pub wakeup_bytes: u32,
    pub user_registers: u64,
    pub stack_bytes: u32,
    pub max_frames: u16,
}

impl EventAttribute {
    /// The size of the structure's fifth version, which Linux has taken since 4.1.
    pub const SIZE: usize = 112;

    /// An event whose records all carry their thread and their time on the monotonic clock.
    pub fn new(kind: u32, config: u64, rate: Rate) -> Self {
        let (period, flags) = match rate {
            Rate::Period(period) => (period, 0),
            Rate::Frequency(hertz) => (hertz, flag::FREQUENCY),
        };
        Self { kind, config, period, flags: flags | flag::SAMPLE_ID_ALL | flag::USE_CLOCK_ID, ..Self::default() }
    }

    /// The CPU time between two samples. `None` for an event that may be rare, such as page faults.
    pub fn period_ns(self) -> Option<u64> {
        match (self.kind, self.config, self.flags & flag::FREQUENCY != 0) {
            (SOFTWARE, CPU_CLOCK | TASK_CLOCK, false) => Some(self.period),
            (SOFTWARE, CPU_CLOCK | TASK_CLOCK, true) | (HARDWARE, CYCLES, true) => {
                1_000_000_000u64.checked_div(self.period)
            }
            _ => None,
        }
    }

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut put = |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(0, &self.kind.to_le_bytes());
        put(4, &(Self::SIZE as u32).to_le_bytes());
        put(8, &self.config.to_le_bytes());
        put(16, &self.period.to_le_bytes());
        put(24, &self.sample_type.to_le_bytes());
        put(40, &self.flags.to_le_bytes());
        put(48, &self.wakeup_bytes.to_le_bytes());
        put(80, &self.user_registers.to_le_bytes());
        put(88, &self.stack_bytes.to_le_bytes());
        put(92, &libc::CLOCK_MONOTONIC.to_le_bytes());
        put(108, &self.max_frames.to_le_bytes());
        bytes
    }
}
