-- The cost of each owner's code, by CODEOWNERS: in its own lines, and with all that it calls. A file with two owners counts for both.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT owner, sum(owned_samples) AS self_samples, sum(owned_weight) AS self_weight,
  100e0 * sum(owned_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct,
  sum(total_weight) AS total_weight,
  100e0 * sum(total_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS total_pct
FROM owner_costs
WHERE run IN (:run) AND event = :event
GROUP BY owner
ORDER BY 3 DESC, 1 NULLS LAST
LIMIT :limit
