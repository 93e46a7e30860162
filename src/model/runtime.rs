//! The names that language runtimes and their profilers give to frames.
//!
//! Such a name may hold a JIT tier, a source position or the address of a generated class. Those change from run to
//! run or with any edit, so they are taken out of the function's name.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The name of a JavaScript function that has none.
pub const ANONYMOUS: &str = "(anonymous)";

/// How far a JIT compiler had taken the code that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    Interpreted,
    Precompiled,
    Baseline,
    Intermediate,
    Optimized,
    /// By some tier that the profile does not name.
    Compiled,
    Inlined,
}

impl Tier {
    pub const ALL: [Self; 7] = [
        Self::Interpreted,
        Self::Precompiled,
        Self::Baseline,
        Self::Intermediate,
        Self::Optimized,
        Self::Compiled,
        Self::Inlined,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Interpreted => "interpreted",
            Self::Precompiled => "precompiled",
            Self::Baseline => "baseline",
            Self::Intermediate => "intermediate",
            Self::Optimized => "optimized",
            Self::Compiled => "compiled",
            Self::Inlined => "inlined",
        }
    }
}

/// What a frame's name says.
#[derive(Debug, Default, PartialEq)]
pub struct Frame<'a> {
    pub name: Cow<'a, str>,
    pub tier: Option<Tier>,
    pub file: Option<Cow<'a, str>>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// Whether the position is where the function starts, and not where it was running.
    pub is_at_start: bool,
}

macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("the pattern is a constant"));
        &*PATTERN
    }};
}

fn group<'a>(found: &Captures<'a>, name: &str) -> Option<&'a str> {
    found.name(name).map(|part| part.as_str()).filter(|part| !part.is_empty())
}

impl<'a> Frame<'a> {
    /// A name that no runtime made stays as it is.
    pub fn parse(raw: &'a str) -> Self {
        let may_be_a_runtimes = raw.contains([' ', ':', '$', '[', '/']) || raw.contains("Accessor");
        if !may_be_a_runtimes {
            return Self::named(raw);
        }
        let (raw, tier) = without_tier_suffix(raw);
        let frame = Self::of_v8(raw).or_else(|| Self::of_script(raw)).unwrap_or_else(|| Self::of_managed(raw, tier));
        Self { tier: frame.tier.or(tier), ..frame }
    }

    fn named(name: &'a str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn placed(found: &Captures<'a>) -> Self {
        let number = |name: &str| group(found, name)?.parse().ok().filter(|&number| number > 0);
        Self {
            file: group(found, "file").filter(|file| *file != "(unknown)").map(path_of_url),
            line: number("line"),
            column: number("column"),
            ..Self::named(group(found, "name").unwrap_or(ANONYMOUS))
        }
    }

    /// As in `JS:*churn /srv/app.js:3:15`.
    fn of_v8(raw: &'a str) -> Option<Self> {
        let tagged = pattern!(r"^(JS|LazyCompile|Function|InterpretedFunction|Script|Eval):(?:(o?[~^+*])'?|([^:]|$))");
        let tag = tagged.captures(raw)?;
        let rest = &raw[tag.get(3).map_or(tag.get_match().end(), |first| first.start())..];
        let tier = match tag.get(2).map(|mark| mark.as_str().trim_start_matches('o')) {
            Some("~") => Some(Tier::Interpreted),
            Some("^") => Some(Tier::Baseline),
            Some("+") => Some(Tier::Intermediate),
            Some(_) => Some(Tier::Optimized),
            None => (&tag[1] == "InterpretedFunction").then_some(Tier::Interpreted),
        };
        if let Some(wasm) = pattern!(r"^(?<name>.+?)(?:-[0-9]+)?-(?<tier>liftoff|turbofan)$").captures(rest) {
            let tier = if &wasm["tier"] == "liftoff" { Tier::Baseline } else { Tier::Optimized };
            return Some(Self { tier: Some(tier), ..Self::placed(&wasm) });
        }
        // Names and paths may both hold spaces, so a path that can be told by its start goes first.
        let by_start =
            pattern!(r"^(?<name>.*?) (?<file>(?:/|[a-z]+:|[A-Z]:\\).*?)(?::(?<line>[0-9]+)(?::(?<column>[0-9]+))?)?$");
        let by_end = pattern!(r"^(?<name>.*) (?<file>[^ ]*?):(?<line>[0-9]+)(?::(?<column>[0-9]+))?$");
        let found = by_start.captures(rest).or_else(|| by_end.captures(rest));
        let mut frame = found.map_or_else(|| Self::named(rest.trim()), |found| Self::placed(&found));
        if frame.name.is_empty() {
            frame.name = ANONYMOUS.into();
        }
        Some(Self { tier, is_at_start: true, ..frame })
    }

    /// The frames of Python's and Ruby's profilers, and of Firefox.
    fn of_script(raw: &'a str) -> Option<Self> {
        // py-spy's, Austin's and dotnet-trace's frames for threads and processes, and native code that has only an address.
        let unnumbered = [
            (pattern!(r"^thread \([0-9A-Fa-fx]+\)(: .*)?$"), "thread$1"),
            (pattern!(r#"^process [0-9]+(:".*)$"#), "process$1"),
            (pattern!(r"^T[0-9]+:[0-9]+$"), "thread"),
            (pattern!(r"^Thread \([0-9]+\)"), "Thread"),
            (pattern!(r"^(Process(?:32|64)? .+?) \([0-9]+\)(?: \([0-9]+\))?( Args:.*)$"), "$1$2"),
            (pattern!(r"^0x[0-9a-f]+ \(([^()]+)\)$"), "[$1]"),
        ];
        if let Some((pattern, kept)) = unnumbered.iter().find(|(pattern, _)| pattern.is_match(raw)) {
            return Some(Self { name: pattern.replace(raw, *kept), ..Self::default() });
        }
        if let Some(found) = pattern!(r"^\[JIT\] (?<name>[^@]+)@(?<file>.+):(?<line>[0-9]+)$").captures(raw) {
            return Some(Self { tier: Some(Tier::Compiled), ..Self::placed(&found) });
        }
        // PHP's profilers name a closure by its place, which Xdebug and Excimer spell differently.
        let closure = pattern!(r"^(?<class>.*)\{closure:(?<file>.+?)(?::|\()(?<line>[0-9]+)(?:-[0-9]+|\))?\}$");
        if let Some(found) = closure.captures(raw) {
            let placed = Self::placed(&found);
            let file = placed.file.clone().filter(|file| !file.ends_with([')', '}']));
            return Some(Self {
                name: format!("{}{{closure}}", &found["class"]).into(),
                is_at_start: true,
                file,
                ..placed
            });
        }
        if let Some(found) = pattern!(r"^(?<name>php::\w+):\{.+:[0-9]+\}$").captures(raw) {
            return Some(Self::placed(&found));
        }
        let layouts = [
            pattern!(
                r"^(?<name>.*?) ?\((?<file>[^()]*[./<][^()]*?):(?<line>[0-9]+)(?::(?<column>[0-9]+))?\)(?:\[[0-9]+\])?$"
            ),
            pattern!(r"^(?<name>.+) \((?<file>[^()]+\.pyx?|<[^()]+>)\)$"),
            pattern!(r"^py::(?<name>[^:]+):(?<file>[^:].*)$"),
            pattern!(r"^(?<file>.+\.py|<frozen [^>]+>):(?<name>[^: ]+):(?<line>[0-9]+)$"),
            pattern!(
                r"^(?<name>.+?) - (?<file>.+\.(?:rb|rake|erb|ru)|/.+?|<internal:.+>|\(unknown\))(?::(?<line>[0-9]+))?$"
            ),
        ];
        let layout = layouts.into_iter().find(|layout| layout.is_match(raw))?;
        Some(Self::placed(&layout.captures(raw)?))
    }

    /// The JVM's and .NET's, which number the classes that they generate.
    fn of_managed(raw: &'a str, tier: Option<Tier>) -> Self {
        let mut frame = Self::named(raw);
        if let Some(found) = pattern!(r"^(?<name>(?<class>[\w$/.+]+)\.[\w$<>]+):(?<line>[0-9]+)$").captures(raw)
            && (tier.is_some() || pattern!(r"/[A-Z][\w$]*$").is_match(&found["class"]))
        {
            frame = Self { file: java_source(&found["class"]).map(Cow::Owned), ..Self::placed(&found) };
        }
        let numbered = pattern!(concat!(
            r"(\$\$Lambda)(?:\$[0-9]+)?(?:[/.+_](?:0x[0-9a-f]+|[0-9]+\b))*",
            r"|(LambdaForm\$[A-Z]+|\$\$[A-Za-z]+)(?:[/.+]0x[0-9a-f]+|[/.][0-9]+\b)+",
            r"|(\$Proxy|\bjdk[./]proxy|\bGenerated[A-Za-z]+Accessor|\blambda_method)[0-9]+",
            r"|(CGLIB\$\$)[0-9a-f]+\b",
            r"|(\$(?:ByteBuddy|HibernateProxy|MockitoMock)\$)[0-9A-Za-z]+",
            r"|^(stub)<[0-9]+>",
        ));
        if numbered.is_match(&frame.name) {
            frame.name = numbered.replace_all(&frame.name, "$1$2$3$4$5$6").into_owned().into();
        }
        frame
    }
}

/// The suffixes of async-profiler and of .NET's perf maps.
fn without_tier_suffix(raw: &str) -> (&str, Option<Tier>) {
    let Some((name, mark)) = raw.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) else { return (raw, None) };
    let (name, tier) = match (name.strip_suffix('_'), mark) {
        (Some(name), "0") => (name, Tier::Interpreted),
        (Some(name), "1") => (name, Tier::Baseline),
        (Some(name), "j") => (name, Tier::Compiled),
        (Some(name), "i") => (name, Tier::Inlined),
        (_, "PreJIT" | "ReadyToRun") => (name, Tier::Precompiled),
        (_, "QuickJitted" | "MinOptJitted" | "Tier0" | "InstrumentedTier") => (name, Tier::Baseline),
        (_, "InstrumentedTierOptimized") => (name, Tier::Intermediate),
        (_, "Optimized" | "OptimizedTier1" | "OptimizedTier1OSR" | "Tier1") => (name, Tier::Optimized),
        _ => return (raw, None),
    };
    if name.is_empty() { (raw, None) } else { (name, Some(tier)) }
}

/// The path in a `file:` URL. Anything else stays as it is.
pub fn path_of_url(url: &str) -> Cow<'_, str> {
    url.strip_prefix("file://")
        .map_or(url.into(), |path| percent_encoding::percent_decode_str(path).decode_utf8_lossy())
}

/// The file that a JVM class is most likely in, as profiles do not name it. `None` for a generated class.
pub fn java_source(class: &str) -> Option<String> {
    let outer = class.split('$').next().filter(|outer| !outer.ends_with(['/', '.']) && !class.contains("$$"))?;
    let path = outer.replace('.', "/");
    Some(path.strip_suffix("Kt").map_or_else(|| format!("{path}.java"), |stem| format!("{stem}.kt")))
}

/// Whether many functions of one file may have this name, so that only their positions tell them apart.
pub fn is_anonymous(name: &str) -> bool {
    matches!(name, ANONYMOUS | "<lambda>" | "<genexpr>" | "<listcomp>" | "<setcomp>" | "<dictcomp>")
        || name.ends_with("{{closure}}")
        || name == "{closure}"
        || name.ends_with("->{closure}")
        || name.ends_with("<locals>.<lambda>")
        || name.starts_with("block ") && name.contains(" in ")
}

/// The name that a closure shares with the others of its function, which a compiler numbers in order. `None` for
/// a name without such a number.
pub fn closure_family(name: &str) -> Option<String> {
    let numbered = pattern!(concat!(
        r"(\.(?:func|gowrap|deferwrap)|-range)[0-9]+(?:\.[0-9]+)*",
        r"|(\)#|\{closure#|\{async_block#|\$_|b__|DisplayClass)[0-9][0-9_]*",
        r"|(lambda\$[^$]*\$|[A-Za-z]\$)[0-9]+\b",
    ));
    numbered.is_match(name).then(|| numbered.replace_all(name, "$1$2$3").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name, then whichever of tier, file, line and column it has.
    fn spelt(raw: &str) -> String {
        let Frame { name, tier, file, line, column, .. } = Frame::parse(raw);
        let numbers = [line, column].map(|number| number.map(|number| number.to_string()));
        let words = [Some(name.into_owned()), tier.map(|tier| tier.as_str().to_owned()), file.map(Cow::into_owned)];
        itertools::join(words.into_iter().chain(numbers).flatten(), "|")
    }

    #[test]
    fn tiers_positions_and_generated_numbers_leave_a_name() {
        for (raw, expected) in [
            ("JS:*churn /srv/my app/app.js:3:15", "churn|optimized|/srv/my app/app.js|3|15"),
            ("JS:^get size file:///srv/a%20b.mjs:7:2", "get size|baseline|/srv/a b.mjs|7|2"),
            ("JS:+'walk node:internal/fs:10:1", "walk|intermediate|node:internal/fs|10|1"),
            ("LazyCompile:~ lib/a.js:9", "(anonymous)|interpreted|lib/a.js|9"),
            ("InterpretedFunction:parse /a.js:4", "parse|interpreted|/a.js|4"),
            ("JS:fib-3-liftoff", "fib|baseline"),
            ("spread (app.py:3)", "spread|app.py|3"),
            ("spread (pkg/app.py)", "spread|pkg/app.py"),
            ("_find (<frozen importlib._bootstrap>:1178)", "_find|<frozen importlib._bootstrap>|1178"),
            ("py::Tree.walk:/srv/tree.py", "Tree.walk|/srv/tree.py"),
            ("/srv/tree.py:walk:12", "walk|/srv/tree.py|12"),
            ("thread (4711): MainThread", "thread: MainThread"),
            ("process 12:\"python app.py\"", "process:\"python app.py\""),
            ("0x7f12ab (libc.so.6)", "[libc.so.6]"),
            ("block in run - /srv/job.rb:8", "block in run|/srv/job.rb|8"),
            ("times [c function] - (unknown)", "times [c function]"),
            ("[JIT] run@/srv/job.rb:8", "run|compiled|/srv/job.rb|8"),
            ("{closure:/srv/app.php:4-9}", "{closure}|/srv/app.php|4"),
            ("Cart->{closure:/srv/app.php(4)}", "Cart->{closure}|/srv/app.php|4"),
            ("php::call_user_func:{/srv/app.php:7}", "php::call_user_func"),
            ("Thread (4711)", "Thread"),
            ("Process64 shop (12) Args: -v", "Process64 shop Args: -v"),
            ("shop/Cart.total_[1]", "shop/Cart.total|baseline"),
            ("shop/Cart$Item.total:41_[j]", "shop/Cart$Item.total|compiled|shop/Cart.java|41"),
            ("App$$Lambda$14/0x0000000800c01000.run_[0]", "App$$Lambda.run|interpreted"),
            ("App$$Lambda$14+0x0000000800c01000.1831932724.run()", "App$$Lambda.run()"),
            ("void App$$Lambda/0x00007f1c5c000a08.run()", "void App$$Lambda.run()"),
            ("java/lang/invoke/LambdaForm$MH.0x00007f3c.invoke", "java/lang/invoke/LambdaForm$MH.invoke"),
            ("jdk.proxy2.$Proxy41.find", "jdk.proxy.$Proxy.find"),
            (
                "jdk.internal.reflect.GeneratedMethodAccessor7.invoke",
                "jdk.internal.reflect.GeneratedMethodAccessor.invoke",
            ),
            ("Repo$$EnhancerBySpringCGLIB$$1a2b3c.save", "Repo$$EnhancerBySpringCGLIB$$.save"),
            ("void [app] Shop.Cart::Add(int32)[OptimizedTier1]", "void [app] Shop.Cart::Add(int32)|optimized"),
            ("stub<81> GenerateResolveStub<>", "stub GenerateResolveStub<>"),
        ] {
            assert_eq!(spelt(raw), expected, "{raw}");
            let name = Frame::parse(raw).name;
            assert_eq!(Frame::parse(&name).name, name, "a name that is stable stays");
        }
    }

    #[test]
    fn native_names_stay() {
        for name in [
            "JS::Value::toNumber() const",
            "Function::Call(int, char**)",
            "py::detail::cast(int)",
            "(anonymous namespace)::helper(std::vector<int> const&)",
            "main.(*Server).Serve.func1",
            "<[T; 3] as core::fmt::Debug>::fmt",
            "operator-(A const&, B const&)",
            "github.com/a/b.Map[go.shape.int]",
            "-[NSObject init]",
            "App$1.run",
        ] {
            assert_eq!(spelt(name), name);
        }
    }

    #[test]
    fn closures_of_one_function_are_a_family() {
        for [one, other] in [
            ["main.main.func1", "main.main.func12"],
            ["run()::{lambda(int)#1}::operator()(int) const", "run()::{lambda(int)#2}::operator()(int) const"],
            ["run()::$_0::operator()() const", "run()::$_3::operator()() const"],
            ["app::run::{closure#0}", "app::run::{closure#1}"],
            ["App.lambda$main$0(int)", "App.lambda$main$2(int)"],
            ["App$1.run()", "App$2.run()"],
        ] {
            assert!(closure_family(one).is_some() && closure_family(one) == closure_family(other), "{one}");
        }
        assert_ne!(closure_family("main.a.func1"), closure_family("main.b.func1"));
        assert_eq!(closure_family("sha256_block"), None);
    }
}
