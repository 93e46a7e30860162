-- The cost of each kind of instruction. The row with no mnemonic is code that was not found.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT mnemonic, sum(samples) AS samples, sum(weight) AS weight,
  100e0 * sum(weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS pct
FROM epm
WHERE run IN (:run) AND event = :event AND samples > 0
GROUP BY mnemonic
ORDER BY 3 DESC, mnemonic NULLS LAST
LIMIT :limit
