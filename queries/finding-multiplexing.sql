-- Heavy multiplexing: perf had some counters on for little of the time, so their counts are estimates. Count fewer events at once.
-- :run runs  A name or selector; by default the latest run.
-- :percent integer = 50  The running share below which a count is doubtful.
WITH shares AS (
  SELECT run, counter AS name, min(running_pct) AS share
  FROM counter_totals
  WHERE run IN (:run) AND running_pct < :percent AND substr(counter, 1, 4) <> 'cpu_'
  GROUP BY run, counter
)
SELECT run, 'the running share of ' || name AS counter, 'all' AS scope, share AS value, 'percent' AS unit
FROM shares
ORDER BY run, value, counter
