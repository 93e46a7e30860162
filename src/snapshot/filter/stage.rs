//! The filters in the order that a sample meets them.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Cpu,
    Pid,
    Tid,
    Process,
    Thread,
    Label,
    Time,
    TimeFile,
    Focus,
    Removal,
    Module,
}

impl Stage {
    pub fn require(self, passes: bool) -> Result<(), Self> {
        if passes { Ok(()) } else { Err(self) }
    }
}
