-- The cost of each thread.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT process, pid, tid, comm, sum(samples) AS samples, sum(weight) AS weight,
  100e0 * sum(weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS pct
FROM thread_costs
WHERE run IN (:run) AND event = :event
GROUP BY process, pid, tid, comm
ORDER BY 6 DESC, pid NULLS LAST, tid NULLS LAST, comm NULLS LAST, process NULLS LAST
LIMIT :limit
