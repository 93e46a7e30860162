-- CPU-bound: the time goes to computing, so a CPU profile shows where.
-- :run runs  A name or selector; by default the latest run.
-- :percent integer = 80  How busy the machine, or one CPU for the program, must be.
SELECT run, metric AS counter, 'all' AS scope, value, unit
FROM run_metrics m
WHERE run IN (:run) AND (
  metric = 'cpu_utilisation' AND value >= :percent
  OR metric = 'cpus_utilised' AND 100 * value >= :percent AND run IN (SELECT run FROM run_metrics WHERE run IN (:run) AND metric = 'cpu_time')
)
ORDER BY run, counter
