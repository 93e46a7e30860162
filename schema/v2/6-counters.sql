-- What perf stat, sar and the kernel counted beside a profile. The upper half of each id is a run's.

-- One counter in one scope, with the sums of its values.
CREATE TABLE _counter_series (
  id INTEGER PRIMARY KEY,
  source TEXT NOT NULL,
  counter TEXT NOT NULL,
  scope TEXT NOT NULL,
  kind TEXT NOT NULL,
  unit TEXT NOT NULL,
  points INTEGER NOT NULL,
  value REAL NOT NULL,
  low REAL NOT NULL,
  high REAL NOT NULL,
  running_pct REAL,
  -- The plain name of the event that it adds to, and how much it adds.
  event TEXT,
  event_value REAL
) STRICT;

CREATE TABLE _counter_intervals (
  id INTEGER PRIMARY KEY,
  time_ns INTEGER NOT NULL,
  interval_ns INTEGER NOT NULL
) STRICT;

-- A series' values in intervals of consecutive ids, as a JSON array. A day of sar has too many for a row each.
CREATE TABLE _counter_blocks (
  series_id INTEGER NOT NULL,
  first_interval INTEGER,
  running_pct REAL,
  numbers TEXT NOT NULL
) STRICT;
CREATE INDEX _counter_blocks_by_series ON _counter_blocks (series_id);

-- One row per run, counter, scope and interval. A value that was not counted has no row.
CREATE VIEW counters AS SELECT
  r.name AS run, -- TEXT: The run's name.
  s.source AS source, -- TEXT: perf-stat, sar, or rusage for what the kernel counts of every program.
  s.counter AS counter, -- TEXT: The name that perf stat printed, or that sar prints as text.
  s.scope AS scope, -- TEXT: all, a CPU as cpu3, a core as S0-D0-C1, a socket, a thread, a cgroup, a device or an interface.
  s.kind AS kind, -- TEXT: count, rate, percent or gauge. Only counts may be added over time.
  s.unit AS unit, -- TEXT: Such as count, nanoseconds, percent or kB. Clocks are in nanoseconds.
  i.time_ns AS time_ns, -- INTEGER: The end of the interval, from the run's start; NULL for a value of the whole run.
  i.interval_ns AS interval_ns, -- INTEGER: The length of the interval.
  (SELECT 1e0 * n.value UNION ALL SELECT real FROM _types) AS value, -- REAL: A count is that of the interval, and already scaled for multiplexing.
  b.running_pct AS running_pct -- REAL: The share of the time in which perf had the counter on.
FROM _runs r
CROSS JOIN _counter_series s ON s.id BETWEEN r.id * 4294967296 AND r.id * 4294967296 + 4294967295
CROSS JOIN _counter_blocks b ON b.series_id = s.id
CROSS JOIN json_each(b.numbers) n
LEFT JOIN _counter_intervals i ON i.id = b.first_interval + n.key;

-- One row per run, counter and scope: the counter over the whole run.
CREATE VIEW counter_totals AS SELECT
  r.name AS run, -- TEXT: The run's name.
  s.source AS source, -- TEXT: perf-stat, sar or rusage.
  s.counter AS counter, -- TEXT: The counter's name.
  s.scope AS scope, -- TEXT: What it was counted on.
  s.kind AS kind, -- TEXT: count, rate, percent or gauge.
  s.unit AS unit, -- TEXT: The unit of its values.
  s.points AS points, -- INTEGER: How many rows it has in counters.
  s.value AS value, -- REAL: For a count the sum, and otherwise the mean over time.
  s.low AS low, -- REAL: Its lowest value in an interval.
  s.high AS high, -- REAL: Its highest value in an interval.
  s.running_pct AS running_pct -- REAL: The share of the time in which perf had the counter on.
FROM _runs r
CROSS JOIN _counter_series s ON s.id BETWEEN r.id * 4294967296 AND r.id * 4294967296 + 4294967295;

-- One row per run and metric that its counters give. A metric whose inputs are absent has no row.
CREATE VIEW run_metrics AS SELECT
  m.run AS run, -- TEXT: The run's name.
  (SELECT m.metric UNION ALL SELECT text FROM _types) AS metric, -- TEXT: Such as cpi, ipc, path_length, throughput, cycles_per_transaction, cpu_utilisation or peak_memory.
  (SELECT m.value UNION ALL SELECT real FROM _types) AS value, -- REAL: Its value. Those per transaction need the label transactions=N.
  (SELECT m.unit UNION ALL SELECT text FROM _types) AS unit -- TEXT: The unit of the value.
FROM (
  SELECT t.run, n.column1 AS metric, n.column2 AS unit, CASE n.column1
    WHEN 'cpi' THEN cycles / instructions
    WHEN 'ipc' THEN instructions / cycles
    WHEN 'path_length' THEN instructions / transactions
    WHEN 'throughput' THEN 1e9 * transactions / wall_ns
    WHEN 'cycles_per_transaction' THEN cycles / transactions
    WHEN 'cpu_utilisation' THEN 100 - idle_pct
    WHEN 'cpus_utilised' THEN coalesce(task_ns, clock_ns, user_ns + system_ns) / wall_ns
    WHEN 'frequency' THEN coalesce(cycles / coalesce(task_ns, clock_ns), megahertz / 1000)
    WHEN 'cache_miss_rate' THEN 100 * cache_misses / cache_references
    WHEN 'l1d_miss_rate' THEN 100 * l1d_misses / l1d_loads
    WHEN 'llc_miss_rate' THEN 100 * llc_misses / llc_loads
    WHEN 'branch_miss_rate' THEN 100 * branch_misses / branches
    WHEN 'topdown_retiring' THEN coalesce(100 * retiring / (retiring + wasted + frontend + backend), retiring_pct)
    WHEN 'topdown_bad_speculation' THEN coalesce(100 * wasted / (retiring + wasted + frontend + backend), wasted_pct)
    WHEN 'topdown_frontend_bound' THEN coalesce(100 * frontend / (retiring + wasted + frontend + backend), frontend_pct)
    WHEN 'topdown_backend_bound' THEN coalesce(100 * backend / (retiring + wasted + frontend + backend), backend_pct)
    WHEN 'busiest_disk_utilisation' THEN disk_pct
    WHEN 'wall_time' THEN wall_ns
    WHEN 'cpu_time' THEN coalesce(user_ns + system_ns, task_ns)
    WHEN 'peak_memory' THEN peak_bytes
  END AS value
  FROM (
    SELECT r.name AS run,
      (SELECT CAST(value AS REAL) FROM _labels WHERE run_id = r.id AND key = 'transactions' AND CAST(value AS REAL) > 0) AS transactions,
      coalesce(max(s.value) FILTER (WHERE s.counter = 'wall_time'), (SELECT 1e0 * duration_ns FROM _run_facts WHERE run_id = r.id)) AS wall_ns,
      sum(s.event_value) FILTER (WHERE s.event = 'cycles') AS cycles,
      sum(s.event_value) FILTER (WHERE s.event = 'instructions') AS instructions,
      sum(s.event_value) FILTER (WHERE s.event = 'task-clock') AS task_ns,
      sum(s.event_value) FILTER (WHERE s.event = 'cpu-clock') AS clock_ns,
      sum(s.event_value) FILTER (WHERE s.event = 'cache-misses') AS cache_misses,
      sum(s.event_value) FILTER (WHERE s.event = 'cache-references') AS cache_references,
      sum(s.event_value) FILTER (WHERE s.event = 'L1-dcache-load-misses') AS l1d_misses,
      sum(s.event_value) FILTER (WHERE s.event = 'L1-dcache-loads') AS l1d_loads,
      sum(s.event_value) FILTER (WHERE s.event = 'LLC-load-misses') AS llc_misses,
      sum(s.event_value) FILTER (WHERE s.event = 'LLC-loads') AS llc_loads,
      sum(s.event_value) FILTER (WHERE s.event = 'branch-misses') AS branch_misses,
      sum(s.event_value) FILTER (WHERE s.event = 'branches') AS branches,
      sum(s.event_value) FILTER (WHERE s.event = 'topdown-retiring') AS retiring,
      sum(s.event_value) FILTER (WHERE s.event = 'topdown-bad-spec') AS wasted,
      sum(s.event_value) FILTER (WHERE s.event = 'topdown-fe-bound') AS frontend,
      sum(s.event_value) FILTER (WHERE s.event = 'topdown-be-bound') AS backend,
      avg(s.value) FILTER (WHERE s.counter IN ('tma_retiring', 'retiring')) AS retiring_pct,
      avg(s.value) FILTER (WHERE s.counter IN ('tma_bad_speculation', 'bad speculation')) AS wasted_pct,
      avg(s.value) FILTER (WHERE s.counter IN ('tma_frontend_bound', 'frontend bound')) AS frontend_pct,
      avg(s.value) FILTER (WHERE s.counter IN ('tma_backend_bound', 'backend bound')) AS backend_pct,
      max(s.value) FILTER (WHERE s.counter = 'user_time') AS user_ns,
      max(s.value) FILTER (WHERE s.counter = 'system_time') AS system_ns,
      max(s.value) FILTER (WHERE s.counter = 'peak_memory') AS peak_bytes,
      coalesce(avg(s.value) FILTER (WHERE s.counter = '%idle' AND s.scope = 'all'), avg(s.value) FILTER (WHERE s.counter = '%idle')) AS idle_pct,
      avg(s.value) FILTER (WHERE s.counter = 'MHz' AND s.scope = 'all' AND s.value > 0) AS megahertz,
      max(s.value) FILTER (WHERE s.counter = '%util') AS disk_pct
    FROM _runs r
    CROSS JOIN _counter_series s ON s.id BETWEEN r.id * 4294967296 AND r.id * 4294967296 + 4294967295
    GROUP BY r.name
  ) t
  CROSS JOIN (VALUES
    ('cpi', 'cycles per instruction'), ('ipc', 'instructions per cycle'), ('path_length', 'instructions per transaction'),
    ('throughput', 'transactions per second'), ('cycles_per_transaction', 'cycles per transaction'),
    ('cpu_utilisation', 'percent'), ('cpus_utilised', 'CPUs'), ('frequency', 'GHz'), ('cache_miss_rate', 'percent'),
    ('l1d_miss_rate', 'percent'), ('llc_miss_rate', 'percent'), ('branch_miss_rate', 'percent'),
    ('topdown_retiring', 'percent'), ('topdown_bad_speculation', 'percent'), ('topdown_frontend_bound', 'percent'),
    ('topdown_backend_bound', 'percent'), ('busiest_disk_utilisation', 'percent'), ('wall_time', 'nanoseconds'),
    ('cpu_time', 'nanoseconds'), ('peak_memory', 'bytes')
  ) n
) m
WHERE m.value IS NOT NULL;
