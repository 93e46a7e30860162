//! How an ingest gets its memory from the system, and gives it back.

/// Each stage of an ingest frees what the one before needed, and the allocator keeps that for a second to use it again.
/// Returning it at once lowers the peak, but costs page faults, which only a large ingest is worth.
pub fn return_at_once_if_large() {
    const LARGE_KIB: libc::c_long = 200 << 10;
    /// With this value of `allow_thp`, the allocator also returns pieces that are smaller than a huge page.
    const MAY_SPLIT_HUGE_PAGES: libc::c_long = 1;
    // SAFETY: `rusage` is plain numbers, which the call fills in. The allocator reads its options anew each time, so
    // they may change while it is in use.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        if libc::getrusage(libc::RUSAGE_SELF, &mut usage) == 0 && usage.ru_maxrss > LARGE_KIB {
            libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, 0);
            libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_allow_thp, MAY_SPLIT_HUGE_PAGES);
        }
    }
}

/// While this lives, the process gets no transparent huge pages. The ingest of a recording is too short to gain from
/// them, and on a virtual machine can spend a third of its time having them cleared.
///
/// Child processes inherit the setting, so it must be dropped before a program is measured.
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
