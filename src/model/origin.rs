//! Tells a project's own code from that of the system, of toolchains and of installed packages, by its path.

const SYSTEM_SOURCES: [&str; 10] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/share/go",
    "/usr/local/include/",
    "/usr/local/go/",
    // Where GitHub's runners have Go, Python and Node.
    "/opt/hostedtoolcache/",
    "/rustc/",
    "/rust/deps/",
    "node:",
    "<frozen ",
];
const PACKAGE_FOLDERS: [&str; 9] = [
    "/.cargo/",
    "/cargo/registry/",
    "/.rustup/",
    "/pkg/mod/",
    "/site-packages/",
    "/dist-packages/",
    "/node_modules/",
    "/lib/python3",
    "/include/c++/",
];
const SYSTEM_BINARIES: [&str; 6] = ["/lib", "/usr/lib", "/usr/bin/", "/bin/", "/system/", "/apex/"];

/// Whether a source file is somebody else's, and so no user's to edit.
pub fn is_foreign_source(path: &str) -> bool {
    SYSTEM_SOURCES.iter().any(|root| path.starts_with(root)) || is_in_package(path)
}

/// The same for a program or library.
pub fn is_foreign_binary(path: &str) -> bool {
    SYSTEM_BINARIES.iter().any(|root| path.starts_with(root)) || is_in_package(path)
}

fn is_in_package(path: &str) -> bool {
    PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder))
}
