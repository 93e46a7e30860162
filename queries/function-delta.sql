-- Each function's own cost in two sets of runs, by name and with no verdict. Weights are means over the repeats,
-- in which a run that missed the function counts as 0. Benchmarks that both sides have are added up.
-- :head runs  The runs of the new code.
-- :base runs  The runs of the old code.
-- :event event  By default time or cycles, or else the one with the most samples.
WITH chosen AS (
  SELECT run, benchmark, 'base' AS side FROM runs WHERE run IN (:base)
  UNION ALL SELECT run, benchmark, 'head' FROM runs WHERE run IN (:head)
),
matched AS (
  SELECT run, side,
    CASE WHEN min(side) OVER (PARTITION BY benchmark) <> max(side) OVER (PARTITION BY benchmark) THEN benchmark END AS shared
  FROM chosen
),
counted AS (SELECT run, side, shared, count(*) OVER (PARTITION BY side, shared) AS repeats FROM matched),
-- Counts with decimals are stored in parts, such as count/100.
scaled AS (
  SELECT run AS scaled_run, CASE unit WHEN 'microseconds' THEN 1e3 WHEN 'milliseconds' THEN 1e6 WHEN 'seconds' THEN 1e9 ELSE 1e0 END AS factor,
    CAST(CASE WHEN unit LIKE 'count/1%' THEN substr(unit, 7) ELSE '1' END AS BIGINT) AS parts
  FROM events WHERE run IN (:base, :head) AND event = :event
),
means AS (
  SELECT f.module, f.function, c.side, sum(f.self_weight * s.factor / s.parts) / c.repeats AS weight
  FROM counted c JOIN function_nodes f ON f.run = c.run JOIN scaled s ON s.scaled_run = c.run
  WHERE f.run IN (:base, :head) AND f.event = :event AND f.self_weight <> 0
  GROUP BY f.module, f.function, c.side, c.shared, c.repeats
),
sides AS (
  SELECT module, function, sum(CASE side WHEN 'base' THEN weight ELSE 0e0 END) AS base_weight,
    sum(CASE side WHEN 'head' THEN weight ELSE 0e0 END) AS head_weight
  FROM means GROUP BY module, function
)
SELECT module, function, base_weight, head_weight, head_weight - base_weight AS delta
FROM sides
ORDER BY abs(head_weight - base_weight) DESC, module, function
