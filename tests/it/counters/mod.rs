//! perf stat and sar.

mod reading;
mod recording;
mod saved;
mod using;

use crate::support::Sandbox;

pub const STAT_TEXT: &str = "6 records out

 Performance counter stats for './app input':

          2,000.00 msec task-clock                #    0.500 CPUs utilized
             1,235      context-switches          #    0.617 K/sec
     6,000,000,000      cycles                    #    3.000 GHz                      (40.00%)
    12,000,000,000      instructions              #    2.00  insn per cycle
                                                  #    0.16  stalled cycles per insn  (82.52%)
   <not supported>      branches
         1,000,000      cache-references
           250,000      cache-misses

       4.000000000 seconds time elapsed
";

pub const STAT_CSV: &str = "     1.000000000;CPU0;1000.00;msec;cpu-clock;1000000000;100.00;1.000;CPUs utilized
     1.000000000;CPU1;<not counted>;msec;cpu-clock;0;100.00;;
     1.500000000;CPU0;400.00;msec;cpu-clock;400000000;100.00;0.800;CPUs utilized
     1.500000000;CPU1;100.00;msec;cpu-clock;100000000;100.00;0.200;CPUs utilized
";

pub const SAR: &str = "Linux 6.1.0 (box) \t12/31/2025 \t_x86_64_\t(2 CPU)

11:59:40 PM     CPU     %user     %nice   %system   %iowait    %steal     %idle
11:59:50 PM     all     40.00      0.00      0.00      0.00     10.00     50.00
11:59:50 PM       0     90.00      0.00      0.00      0.00     10.00      0.00
11:59:50 PM       1      0.00      0.00      0.00      0.00     10.00     90.00
12:00:20 AM     all     80.00      0.00      0.00      0.00     10.00     10.00
Average:        all     70.00      0.00      0.00      0.00     10.00     20.00

11:59:40 PM  pswpin/s pswpout/s
11:59:50 PM      0.00    500.00
12:00:20 AM      0.00    100.00

11:59:40 PM       DEV       tps     rkB/s     await     %util
11:59:50 PM       sda    100.00    800.00     40.00     99.00
12:00:20 AM       sda     10.00     80.00      4.00      3.00
";

/// A sandbox whose run `r` came from `text`.
fn ingested(text: impl AsRef<[u8]>, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("report", text);
    sandbox.pipa(&format!("ingest report --run r {flags}"));
    sandbox
}

fn rows_of(sandbox: &Sandbox, run: &str) -> Vec<crate::support::Value> {
    let columns = "counter, scope, time_ns, kind, unit, interval_ns, value";
    sandbox.rows(&format!("SELECT {columns} FROM counters WHERE run = '{run}' AND source <> 'rusage' ORDER BY 1, 2, 3"))
}
