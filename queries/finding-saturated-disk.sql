-- Saturated disk: a device was busy most of the time in some intervals, so requests may have queued.
-- :run runs  A name or selector; by default the latest run.
-- :percent integer = 75  How busy it must be in an interval.
-- :share integer = 5  The percentage of the intervals in which it must be so busy.
SELECT run, counter, scope, max(value) AS value, unit,
  100e0 * sum(CASE WHEN value >= :percent THEN 1 ELSE 0 END) / count(*) AS intervals_pct
FROM counters
WHERE run IN (:run) AND counter = '%util'
GROUP BY run, counter, scope, unit
HAVING max(value) >= :percent AND 100 * sum(CASE WHEN value >= :percent THEN 1 ELSE 0 END) >= :share * count(*)
ORDER BY run, scope
