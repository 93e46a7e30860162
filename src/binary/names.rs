//! Function names that stay the same from build to build.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use xxhash_rust::xxh3::xxh3_64;

use super::itanium;
use crate::model::{UNKNOWN, limits, runtime};

/// What compilers append to a copy or a piece of a function, each with or without a number.
const CLONE_MARKS: [&str; 13] = [
    "cold",
    "isra",
    "constprop",
    "part",
    "llvm",
    "lto_priv",
    "localalias",
    "clone",
    "specialized",
    "__uniq",
    "__part",
    "warm",
    "cfi",
];

/// Demangled, with C++ parameters, and without Rust's hash, a symbol version, clone suffixes or a runtime's marks.
/// A name that is stable already stays as it is.
pub fn stable_name(raw: &str) -> String {
    let raw = &raw[..raw.floor_char_boundary(limits::NAME)];
    // The mold linker gives PLT stubs symbols, which end in `$plt` or `$pltgot`.
    if let Some(target) = ["@plt", "$plt", "$pltgot"].iter().find_map(|mark| raw.strip_suffix(mark)) {
        return unversioned_name(target) + "@plt";
    }
    let mut name = unversioned_name(raw);
    name.truncate(name.floor_char_boundary(limits::NAME));
    if name.is_empty() { UNKNOWN.to_owned() } else { name }
}

fn unversioned_name(raw: &str) -> String {
    let is_symbol = |head: &str| {
        !head.is_empty() && head.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
    };
    let is_version = |tail: &str| tail.trim_start_matches('@').starts_with(|c: char| c.is_ascii_uppercase());
    let raw =
        raw.split_once('@').filter(|(head, tail)| is_symbol(head) && is_version(tail)).map_or(raw, |(head, _)| head);
    demangle(coroutine_of(raw).unwrap_or(raw))
        .unwrap_or_else(|| without_rust_hash(without_clone_marks(&runtime::Frame::parse(raw).name)).into_owned())
}

/// The mangled name of the coroutine that a function is the body of. GCC names the body after the coroutine, with a
/// parameter of the type `MANGLED_NAME.Frame`, which also shows in the demangled name.
fn coroutine_of(raw: &str) -> Option<&str> {
    static FRAME_TYPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:[0-9]|::)(_Z\w+)\.[Ff]rame(?:E?\.|\*\) \[clone \.)(?:actor|destroy)")
            .expect("the pattern is a constant")
    });
    Some(FRAME_TYPE.captures(raw.contains("rame").then_some(raw)?)?.get(1)?.as_str())
}

fn demangle(raw: &str) -> Option<String> {
    // Android's linker puts a prefix on its own symbols.
    let raw = raw.strip_prefix("__dl_").unwrap_or(raw);
    // Check that the name is Rust's first, because Rust's demangler also accepts some C++ names and garbles them.
    if let Some(symbol) = rust_symbol(raw) {
        let mut name = Bounded(String::with_capacity(2 * symbol.len()));
        return write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).is_ok().then_some(name.0);
    }
    let symbol = raw.split('.').next().filter(|symbol| symbol.starts_with("_Z") || symbol.starts_with("___Z"))?;
    // Stored names are spelt as the crate spells them, so it goes first.
    let by_crate = || {
        let mut name = Bounded(String::with_capacity(4 * symbol.len()));
        let options = cpp_demangle::DemangleOptions::new();
        cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
        Some(name.0).filter(|name| !name.is_empty())
    };
    by_crate().or_else(|| itanium::demangle(symbol))
}

/// A string that refuses to grow past the name limit, as a short mangled name can expand exponentially.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > limits::NAME { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// A hash that is equal for symbols with the same stable name, and seldom for others. It is much quicker to compute.
///
/// The exception is Rust's v0 mangling, in which copies of one function that different crates made hash differently.
pub fn rough_hash(raw: &str) -> u64 {
    if let Some(symbol) = rust_symbol(raw) {
        let legacy_hash = if symbol.starts_with("_R") { 0 } else { "0123456789abcdefE".len() };
        return xxh3_64(&symbol.as_bytes()[..symbol.len().saturating_sub(legacy_hash)]);
    } else if !raw.starts_with("_Z") {
        return xxh3_64(stable_name(raw).as_bytes());
    }
    let stem = match memchr::memchr3(b'.', b'@', b'$', raw.as_bytes()) {
        Some(suffix) => coroutine_of(raw).unwrap_or(&raw[..suffix]),
        None => raw,
    };
    // C++ names do not show which kind of constructor or destructor a symbol is (a digit), whether it is static (`L`),
    // or which of several local entities it is (`_` and a digit).
    let (mut letters, mut count) = ([0; 256], 0);
    for &byte in stem.as_bytes() {
        letters[count % 256] = byte;
        count += usize::from(byte.is_ascii_alphabetic() & (byte != b'L'));
    }
    letters[count % 256] = 0;
    xxh3_64(&letters[..count.min(256)])
}

pub fn is_rust(raw: &str) -> bool {
    rust_symbol(raw).is_some()
}

/// A mangled Rust name without its suffixes, if it looks like one.
fn rust_symbol(raw: &str) -> Option<&str> {
    if raw.starts_with("_R") {
        return raw.split('.').next();
    }
    let is_mark = |&at: &usize| raw.as_bytes()[..at].ends_with(b"17");
    let hash = raw.strip_prefix("_ZN").and_then(|_| memchr::memrchr_iter(b'h', raw.as_bytes()).find(is_mark))? + 1;
    let (digits, end) = (raw.get(hash..hash + 16)?, raw.get(hash + 16..hash + 17)?);
    (is_hash(digits) && end == "E").then(|| &raw[..hash + 17])
}

fn is_hash(digits: &str) -> bool {
    digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a raw name is that of a copy or a piece of a function.
pub fn is_clone(raw: &str) -> bool {
    without_clone_marks(raw).len() < raw.len()
}

fn without_clone_marks(mut name: &str) -> &str {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    loop {
        if let Some((head, _)) = name.strip_suffix(']').and_then(|name| name.rsplit_once(" [clone .")) {
            name = head;
            continue;
        }
        let Some((head, last)) = name.rsplit_once('.').filter(|(head, _)| !head.is_empty()) else { return name };
        let marked = head.rsplit_once('.').filter(|(stem, mark)| !stem.is_empty() && CLONE_MARKS.contains(mark));
        name = match marked {
            Some((stem, _)) if is_number(last) => stem,
            // Go's closures are numbered too, but their names have a package in front.
            None if is_number(last)
                && head.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && !is_number(head) =>
            {
                head
            }
            _ if matches!(last, "cold" | "localalias" | "cfi" | "abi0") => head,
            _ => return name,
        };
    }
}

/// Cleans up a Rust name that perf demangled as C++, which leaves the hash and the `$` escapes in it.
fn without_rust_hash(name: &str) -> Cow<'_, str> {
    let Some((path, hash)) = name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)) else { return name.into() };
    if !path.contains('$') {
        return path.into();
    }
    let parts: String = path.split("::").map(|part| format!("{}{part}", part.len())).collect();
    demangle(&format!("_ZN{parts}17h{hash}E")).map_or(path.into(), Cow::Owned)
}

/// A stable name without its generic arguments, ABI tags, parameters and return type.
pub fn base_name(name: &str) -> String {
    let mut base = String::new();
    let mut rest = name;
    while let Some(next) = rest.chars().next() {
        let follows_name = base.ends_with(|c: char| c.is_alphanumeric() || c == '_') || rest.starts_with("::<");
        let mut taken = next.len_utf8();
        if base.ends_with("operator") && !next.is_alphanumeric() && next != '_' {
            let parameters = rest.char_indices().skip(1).find(|&(_, c)| c == '(').map_or(rest.len(), |(at, _)| at);
            taken = if rest.starts_with("()") { 2 } else { parameters };
            base.push_str(&rest[..taken]);
            if let Some(after) = rest.get(taken..).filter(|after| after.starts_with(['(', '<'])) {
                taken += group_length(after);
            }
        } else if rest.starts_with("[abi:") {
            taken = group_length(rest);
        } else if rest.starts_with("::<") && !rest.starts_with("::<impl ") {
            taken = 2 + group_length(&rest[2..]);
        } else if matches!(next, '<' | '(' | '{' | '[') {
            taken = group_length(rest);
            let is_arguments = matches!(next, '<' | '(') && (follows_name || base.ends_with([')', ']', '>']));
            base.push_str(if is_arguments { "" } else { &rest[..taken] });
        } else if next == ' '
            && name.ends_with([')', 't', '&'])
            && name.contains('(')
            && name.contains('<')
            && rest.contains('(')
            && !rest.starts_with(" (")
        {
            base.clear();
        } else {
            base.push(next);
        }
        rest = &rest[taken..];
    }
    let base = base.trim_end_matches(['&', ' ']).trim_end_matches(" const");
    if base.is_empty() { name } else { base }.to_owned()
}

/// The length of the bracketed group that `text` starts with.
fn group_length(text: &str) -> usize {
    let mut depth = 0;
    for (at, c) in text.char_indices() {
        match c {
            '<' | '(' | '{' | '[' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | '}' | ']' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return at + c.len_utf8();
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_what_varies_between_builds() {
        for (raw, name) in [
            ("tuned.constprop.0.isra.0", "tuned"),
            ("split.cold", "split"),
            ("split.part.0.cold", "split"),
            ("helper.llvm.1234567890", "helper"),
            ("helper.12", "helper"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_ZN2ns3sumEPKim.cold", "ns::sum(int const*, unsigned long)"),
            ("ns::sum(int) [clone .isra.0] [clone .cold]", "ns::sum(int)"),
            ("_ZN3kit7produceEPZNS_7produceEiE23_ZN3kit7produceEi.Frame.actor", "kit::produce(int)"),
            ("f(f(int)::_Z1fi.Frame*) [clone .destroy]", "f(int)"),
            ("_ZN2ns1xE", "ns::x"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("_ZN4demo6crunch17h0123456789abcdefE.llvm.77", "demo::crunch"),
            ("_RINvCs1234_4demo6crunchhEB2_", "demo::crunch::<u8>"),
            ("demo::crunch::h0123456789abcdef", "demo::crunch"),
            ("_$LT$T$u20$as$u20$a..B$GT$::f::h0123456789abcdef", "<T as a::B>::f"),
            ("main.main.func1.2", "main.main.func1.2"),
            ("runtime.clone", "runtime.clone"),
            ("runtime.memmove.abi0", "runtime.memmove"),
            ("early fn (tier 1)", "early fn (tier 1)"),
            ("", UNKNOWN),
        ] {
            assert_eq!(stable_name(raw), name);
            assert_eq!(stable_name(name), name);
        }
    }

    #[test]
    fn symbols_of_one_name_have_one_rough_hash() {
        let pairs = [
            ["split", "split.part.0.cold"],
            ["memcpy", "memcpy@@GLIBC_2.14"],
            ["_ZN1AD0Ev", "_ZN1AD2Ev.cold"],
            ["_Z6helperi", "_ZL6helperi.isra.0"],
            ["_ZN3kit7produceEi", "_ZN3kit7produceEPZNS_7produceEiE23_ZN3kit7produceEi.Frame.actor"],
            ["_ZN4demo6crunch17h0123456789abcdefE.llvm.77", "_ZN4demo6crunch17hfedcba9876543210E"],
            ["_RINvCs1234_4demo6crunchhEB2_", "_RINvCs1234_4demo6crunchhEB2_.llvm.5"],
        ];
        for [one, other] in pairs {
            assert_eq!(stable_name(one), stable_name(other));
            assert_eq!(rough_hash(one), rough_hash(other), "{one}");
        }
        assert!(itertools::Itertools::all_unique(&mut pairs.iter().map(|[one, _]| rough_hash(one))));
    }

    #[test]
    fn base_names_lose_arguments() {
        for (name, base) in [
            ("demo::crunch::<u8>", "demo::crunch"),
            ("<a::B<u8> as c::D>::f", "<a::B<u8> as c::D>::f"),
            ("void ns::sum<int>(int const*)", "ns::sum"),
            ("std::vector<int, std::allocator<int> >::size() const", "std::vector::size"),
            ("(anonymous namespace)::helper(int)", "(anonymous namespace)::helper"),
            ("A::operator()(int) const", "A::operator()"),
            ("operator<(A, A)", "operator<"),
            ("text::title[abi:cxx11](int)", "text::title"),
            ("plain", "plain"),
        ] {
            assert_eq!(base_name(name), base);
        }
    }
}
