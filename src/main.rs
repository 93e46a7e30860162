/// An ingest makes millions of small strings on several threads, which the system's allocator is slow at.
/// With the Python module, the library has chosen it already.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // To keep statistics of its memory, which nothing here reads, SQLite would take a lock at each allocation.
    // SAFETY: no other thread has started, and SQLite is not in use yet.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
    pipa_db::run_command_line()
}
