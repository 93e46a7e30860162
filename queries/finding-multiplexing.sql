-- Heavy multiplexing: perf had some counters on for little of the time, so their counts are estimates. Count fewer events at once.
-- :run runs  A name or selector; by default the latest run.
-- :percent integer = 50  The running share below which a count is doubtful.
SELECT run, 'the running share of ' || counter AS counter, 'all' AS scope, min(running_pct) AS value, 'percent' AS unit
FROM counter_totals t
WHERE run IN (:run) AND running_pct < :percent AND substr(counter, 1, 4) <> 'cpu_'
GROUP BY run, t.counter
ORDER BY run, min(running_pct), t.counter
