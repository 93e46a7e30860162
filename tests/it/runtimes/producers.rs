//! Each profiler that writes a shared format records a program twice. In every program, `hot` does nine tenths of the
//! work, which takes between 20 ms and a minute.

use itertools::Itertools;

use crate::support::{Sandbox, project};

const PYTHON: &str = "import sys

def hot(n):
    x = 0
    for i in range(n): x = x * 31 % 7 + i

def cold(n):
    x = 0
    for i in range(n): x = x * 31 % 7 + i

n = int(sys.argv[1])
hot(n); cold(n // 10)
";
const RUBY: &str = "def hot(n)
  x = 0; i = 0
  while i < n do x = x * 31 % 7 + i; i += 1 end
end
def cold(n)
  x = 0; i = 0
  while i < n do x = x * 31 % 7 + i; i += 1 end
end
def work(n) = hot(n) || cold(n / 10)
";
const PHP: &str = "<?php
function hot($n) { $x = 0; for ($i = 0; $i < $n; $i++) { $x = $x * 31 % 7 + $i; } }
function cold($n) { $x = 0; for ($i = 0; $i < $n; $i++) { $x = $x * 31 % 7 + $i; } }
function work($n) { hot($n); cold($n / 10); }
";
const PERL: &str = "sub hot { my $x = 0; for my $i (1 .. $_[0]) { $x = $x * 31 % 7 + $i } }
sub cold { my $x = 0; for my $i (1 .. $_[0]) { $x = $x * 31 % 7 + $i } }
hot(2000000); cold(200000);
";
const C: &str = "#include <stdlib.h>
volatile long sink;
__attribute__((noinline)) void hot(long n) { for (long i = 0; i < n; i++) sink = sink * 31 % 7 + i; }
__attribute__((noinline)) void cold(long n) { for (long i = 0; i < n; i++) sink = sink * 33 % 7 + i; }
int main(int count, char **words) { hot(atol(words[1])); cold(atol(words[1]) / 10); return 0; }
";
const GO: &str = r#"package main
import ("os"; "runtime/pprof")
var sink int
//go:noinline
func hot(n int) { for i := 0; i < n; i++ { sink = sink*31%7 + i } }
//go:noinline
func cold(n int) { for i := 0; i < n; i++ { sink = sink*33%7 + i } }
func main() {
	file, _ := os.Create("cpu.pb.gz")
	pprof.StartCPUProfile(file)
	hot(60000000); cold(6000000)
	pprof.StopCPUProfile()
}
"#;

/// What the default event must be, and the name of the hottest function.
struct Expected<'a> {
    function: &'a str,
    unit: &'a str,
    evidence: &'a str,
}

fn timed(function: &str) -> Expected<'_> {
    Expected { function, unit: "nanoseconds", evidence: "measured" }
}

fn sampled<'a>(function: &'a str, unit: &'a str) -> Expected<'a> {
    Expected { function, unit, evidence: "scaled" }
}

fn with(file: &str, source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(file, source);
    sandbox
}

/// `record` writes the file `profile`. It gets three tries, as a profiler can lose a race with its program's start or end.
fn agrees_with_itself(sandbox: &Sandbox, record: &str, expected: Expected<'_>) {
    let tools = project("target/runtimes/bin");
    let hottest_of = |run: &str| {
        sandbox.sh(&format!(
            "PATH={}:$PATH; record() {{ rm -f profile; {record}; }}; {{ record || record || record; }} >/dev/null
             $PIPA ingest -q profile --run {run} --label take={run} --benchmark app --replace",
            tools.display()
        ));
        sandbox.objects(&format!("top {run}")).swap_remove(0)
    };
    let record_as = |run: &str| {
        // A profiler that goes by the wall clock may spend a whole recording waiting for a cold disk.
        let hottest = (0..3).map(|_| hottest_of(run)).find_or_last(|row| row["function"] == expected.function).unwrap();
        assert_eq!(hottest["function"], expected.function, "{record}");
        let of_event = format!("FROM events WHERE run = '{run}' AND event = '{}'", hottest["event"].as_str().unwrap());
        let event = sandbox.rows(&format!("SELECT unit, evidence, weight {of_event}")).swap_remove(0);
        assert_eq!([&event[0], &event[1]], [expected.unit, expected.evidence], "{record}");
        let weight = event[2].as_f64().unwrap();
        let per_second =
            [("nanoseconds", 1e9), ("microseconds", 1e6)].into_iter().find(|(unit, _)| *unit == expected.unit);
        assert!(per_second.is_none_or(|(_, scale)| (0.02..60.0).contains(&(weight / scale))), "{record}: {weight}");
        assert_eq!(sandbox.cell(&format!("SELECT partial FROM runs WHERE run = '{run}'")), 0, "{record}");
        weight
    };
    // On a busy machine one recording can really take longer than the other, or stall in one function. A misread
    // weight fails the gate for every pair, so one pair that does not fail it is enough.
    let mut failures = Vec::new();
    for _ in 0..4 {
        sandbox.sh("rm -f pipa.db");
        let first = record_as("first");
        if (record_as("second") / first).ln().abs() < 0.25 {
            let compared =
                ["first second", "second first"].map(|sides| sandbox.try_pipa(&format!("diff {sides} --fail-above 2")));
            // Runs that were recorded apart may leave the gate undecided.
            let Some(failed) = compared.iter().find(|it| !matches!(it.status, Some(0 | 3))) else {
                failures.clear();
                break;
            };
            assert_eq!(failed.status, Some(1), "{record}\n{}", failed.stderr);
            failures.push(failed.stdout.clone());
        }
    }
    assert!(failures.len() < 3, "{record}\n{}", failures.concat());
    sandbox.pipa("check");
    let shares =
        "SELECT max(total_pct) FROM function_nodes JOIN events USING (run, event) WHERE direction <> 'neutral'";
    assert!(sandbox.cell(shares).as_f64().is_none_or(|most| most <= 100.0), "{record}");
}

#[test]
fn pythons_tracing_profilers() {
    let sandbox = with("app.py", PYTHON);
    agrees_with_itself(&sandbox, "pprofile -f callgrind -o profile app.py 50000", timed("hot"));
    let record = "python -m cProfile -o stats app.py 2000000; pyprof2calltree -i stats -o profile";
    agrees_with_itself(&sandbox, record, timed("hot"));
    agrees_with_itself(&sandbox, "yappi -f callgrind -o profile app.py 2000000", timed("hot"));
}

#[test]
fn pythons_sampling_profilers() {
    let sandbox = with("app.py", PYTHON);
    agrees_with_itself(&sandbox, "pyinstrument -r speedscope -o profile app.py 2000000", timed("hot"));
    agrees_with_itself(&sandbox, "pprofile -s 0.001 -f callgrind -o profile app.py 3000000", sampled("hot", "count"));
    agrees_with_itself(&sandbox, "austin -i 1ms -o profile python app.py 3000000", sampled("hot", "microseconds"));
    // py-spy sometimes fails to wait for a child that has ended, after it has written its file.
    for (format, unit) in [("raw", "count"), ("speedscope", "nanoseconds")] {
        let record = format!("py-spy record -r 200 -f {format} -o profile -- python app.py 3000000 || test -s profile");
        agrees_with_itself(&sandbox, &record, sampled("hot", unit));
    }
}

#[test]
fn rubys_profilers() {
    let sandbox = with("app.rb", RUBY);
    let record = "ruby -rruby-prof -r./app -e 'RubyProf::CallTreePrinter.new(RubyProf::Profile.profile { work(100000) }).print(path: \".\")'
                  mv callgrind.out.* profile";
    agrees_with_itself(&sandbox, record, timed("Object::hot"));
    for format in ["callgrind", "stackcollapse"] {
        let record = format!(
            "ruby -rstackprof -r./app -e 'StackProf.run(mode: :cpu, raw: true, out: \"dump\") {{ work(8000000) }}'
             stackprof --{format} dump >profile"
        );
        agrees_with_itself(&sandbox, &record, sampled("Object#hot", "count"));
    }
}

#[test]
fn phps_profilers() {
    let sandbox = with("app.php", PHP);
    sandbox.write("plain.php", "<?php require 'app.php'; work(3000000);");
    let record = "php -d xdebug.mode=profile -d xdebug.output_dir=. -d xdebug.profiler_output_name=xdebug plain.php; mv xdebug* profile";
    agrees_with_itself(&sandbox, record, timed("hot"));
    // Excimer's timer threads can outlive it, and then crash PHP's shutdown. The `exec` ends the process without one.
    sandbox.write(
        "sampled.php",
        "<?php require 'app.php'; $p = new ExcimerProfiler; $p->setPeriod(0.001); $p->start(); work(20000000); $p->stop();
         echo $p->getLog()->formatCollapsed(); pcntl_exec('/bin/true');",
    );
    agrees_with_itself(&sandbox, "php -d xdebug.mode=off sampled.php >profile", sampled("hot", "count"));
}

#[test]
fn perls_profiler() {
    let sandbox = with("app.pl", PERL);
    let record = "NYTPROF=stmts=0 perl -d:NYTProf app.pl; nytprofcg -o profile";
    agrees_with_itself(&sandbox, record, Expected { unit: "microseconds", ..timed("main::hot") });
}

#[test]
fn gos_profiler() {
    let sandbox = with("main.go", GO);
    sandbox.sh("go build -o app main.go");
    agrees_with_itself(&sandbox, "./app; mv cpu.pb.gz profile", sampled("main.hot", "nanoseconds"));
    let record = "./app; go tool pprof -callgrind -output profile cpu.pb.gz";
    agrees_with_itself(&sandbox, record, sampled("main.hot", "nanoseconds"));
}

#[test]
fn gperftools_and_cachegrind() {
    let sandbox = with("app.c", C);
    sandbox.sh("gcc -O1 -g app.c -o plain; gcc -O1 -g app.c -o app -Wl,--no-as-needed -lprofiler");
    for (convert, unit) in [
        ("google-pprof --callgrind app raw >profile", "count"),
        ("go tool pprof -proto -output profile app raw", "nanoseconds"),
    ] {
        agrees_with_itself(&sandbox, &format!("CPUPROFILE=raw ./app 60000000; {convert}"), sampled("hot", unit));
    }
    // The files name the command, which makes each a run of its own.
    let record = "valgrind -q --tool=cachegrind --cachegrind-out-file=profile ./plain 1000000 $((100000 + RANDOM))";
    agrees_with_itself(&sandbox, record, Expected { function: "hot", unit: "instructions", evidence: "exact" });
}
