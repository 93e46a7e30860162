/// An ingest makes millions of small strings on several threads, which the system's allocator is slow at.
/// With the Python module, the library has chosen it already.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pipa_db::run_command_line()
}
