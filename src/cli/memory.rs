//! How a short job gets its memory from the system.

/// While this lives, the process gets no transparent huge pages. An ingest or a report is too short to gain from them,
/// and on a virtual machine can spend a third of its time having them cleared.
///
/// Child processes inherit the setting, so it must be dropped before another program is started.
pub struct SmallPages(());

impl SmallPages {
    /// `None` if huge pages were off already, or cannot be turned off.
    pub fn only() -> Option<Self> {
        let were_allowed = control(libc::PR_GET_THP_DISABLE, 0) == 0;
        (were_allowed && control(libc::PR_SET_THP_DISABLE, 1) == 0).then(|| Self(()))
    }
}

impl Drop for SmallPages {
    fn drop(&mut self) {
        control(libc::PR_SET_THP_DISABLE, 0);
    }
}

fn control(operation: libc::c_int, value: libc::c_ulong) -> libc::c_int {
    const UNUSED: libc::c_ulong = 0;
    // SAFETY: the operations on huge pages take no pointers.
    unsafe { libc::prctl(operation, value, UNUSED, UNUSED, UNUSED) }
}
