-- Steal: the hypervisor gave this machine's CPUs to others, so times here are too long and uneven.
-- :run runs  A name or selector; by default the latest run.
-- :percent integer = 5  The share of the time that must be stolen.
SELECT run, counter, scope, value, unit, high
FROM counter_totals
WHERE run IN (:run) AND counter = '%steal' AND scope = 'all' AND value >= :percent
ORDER BY run
