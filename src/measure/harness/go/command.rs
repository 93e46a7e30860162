//! Sorts the words of a `go test` command by what they are for.

use std::path::Path;

/// The flags of the compiler and linker: those that take a value, and those that do not.
const BUILD_FLAGS: [&str; 2] = [
    "C asmflags buildmode compiler gccgoflags gcflags installsuffix ldflags mod modfile overlay p pgo pkgdir tags toolexec",
    "a asan buildvcs linkshared modcacherw msan race trimpath",
];
/// Likewise, the flags that say what to run, how often or what to print, which is for the rounds to decide.
const REPLACED_FLAGS: [&str; 2] = [
    "benchtime blockprofile count covermode coverpkg coverprofile cpuprofile exec list memprofile mutexprofile o \
     outputdir run shuffle timeout trace vet",
    "benchmem cover failfast fullpath json v x",
];
/// Likewise, the flags that the test program knows by another name.
const TEST_FLAGS: [&str; 2] = ["blockprofilerate memprofilerate mutexprofilefraction parallel skip", "short"];

#[derive(Debug, Default, PartialEq)]
pub struct GoTest {
    /// The words up to and including `go`.
    pub(super) program: Vec<String>,
    pub(super) build_flags: Vec<String>,
    pub(super) packages: Vec<String>,
    /// Those of `-bench` and `-cpu`.
    pub(super) pattern: String,
    pub(super) cores: Option<String>,
    pub(super) test_flags: Vec<String>,
}

impl GoTest {
    /// A command without `-bench` runs only tests, unless the user says that it `is_benchmark`.
    pub fn of(words: &[String], is_benchmark: bool) -> Option<Self> {
        let go = words.windows(2).position(|pair| Path::new(&pair[0]).ends_with("go") && pair[1] == "test")?;
        let (mut test, mut pattern) = (Self { program: words[..=go].to_vec(), ..Self::default() }, None);
        let mut words = words[go + 2..].iter();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix('-') else {
                test.packages.push(word.clone());
                continue;
            };
            let flag = flag.trim_start_matches('-').trim_start_matches("test.");
            let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let is_in = |list: &str| list.split_whitespace().any(|known| known == name);
            let takes_value = ["bench cpu", BUILD_FLAGS[0], REPLACED_FLAGS[0], TEST_FLAGS[0]].into_iter().any(is_in);
            let value = attached.or_else(|| takes_value.then(|| words.next()).flatten().map(String::as_str));
            let joined =
                |prefix: &str| format!("-{prefix}{name}{}", value.map(|it| format!("={it}")).unwrap_or_default());
            match name {
                "bench" => pattern = value.map(str::to_owned),
                "cpu" => test.cores = value.map(str::to_owned),
                "args" => test.test_flags.extend(words.by_ref().cloned()),
                _ if BUILD_FLAGS.into_iter().any(is_in) => test.build_flags.push(joined("")),
                _ if REPLACED_FLAGS.into_iter().any(is_in) => {}
                _ if TEST_FLAGS.into_iter().any(is_in) => test.test_flags.push(joined("test.")),
                // It is the suite's own. As for Go, no package can follow it, so a word that does is its value.
                _ => {
                    let value = words.clone().next().filter(|next| attached.is_none() && !next.starts_with('-'));
                    test.test_flags.extend([word].into_iter().chain(value.and_then(|_| words.next())).cloned());
                }
            }
        }
        Some(Self { pattern: pattern.or(is_benchmark.then(|| ".".to_owned()))?, ..test })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_go_to_the_build_or_to_the_program() {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let command =
            "env A=1 go test -run NONE -tags x --bench=Sort/big -race ./a ./b -count 9 -short -size 3 -cpu 1,2";
        let expected = GoTest {
            program: words("env A=1 go"),
            build_flags: words("-tags=x -race"),
            packages: words("./a ./b"),
            pattern: "Sort/big".into(),
            cores: Some("1,2".into()),
            test_flags: words("-test.short -size 3"),
        };
        assert_eq!(GoTest::of(&words(command), false), Some(expected));
        assert_eq!(GoTest::of(&words("go test ./..."), false), None);
    }
}
