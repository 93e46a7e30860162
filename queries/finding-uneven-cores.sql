-- Uneven cores: some CPUs are busy while others idle, as with one thread or one interrupt that does all the work.
-- :run runs  A name or selector; by default the latest run.
-- :gap integer = 40  By how many points the busiest CPU must lead the median one.
WITH cores AS (
  SELECT run, scope, 100 - value AS busy, row_number() OVER (PARTITION BY run ORDER BY value DESC, scope) AS place,
    count(*) OVER (PARTITION BY run) AS cpus
  FROM counter_totals WHERE run IN (:run) AND counter = '%idle' AND scope <> 'all'
),
medians AS (SELECT run, busy FROM cores WHERE 2 * place IN (cpus, cpus + 1))
SELECT c.run, 'utilisation' AS counter, c.scope, c.busy AS value, 'percent' AS unit, m.busy AS median_value
FROM cores c JOIN medians m ON m.run = c.run
WHERE c.busy >= m.busy + :gap
ORDER BY c.run, c.busy DESC, c.scope
