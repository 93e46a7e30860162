-- Idle: the CPUs mostly wait, so a CPU profile explains little of the time.
-- :run runs  A name or selector; by default the latest run.
-- :percent integer = 5  How busy the machine, and one CPU for the program, may be.
SELECT run, metric AS counter, 'all' AS scope, value, unit
FROM run_metrics
WHERE run IN (:run) AND metric IN ('cpu_utilisation', 'cpus_utilised') AND run NOT IN (
  SELECT run FROM run_metrics
  WHERE run IN (:run) AND (metric = 'cpu_utilisation' AND value >= :percent OR metric = 'cpus_utilised' AND 100 * value >= :percent)
)
ORDER BY run, counter
