-- The chains of calls that lead to a function, outermost first, by the cost of the samples that have them.
-- :function function  The function, with or without its namespaces and parameters.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :depth integer = 10  How many callers to show, 10 at most.
-- :limit integer = 20  How many rows.
WITH frames AS (
  SELECT s.stack_id, s.samples, s.weight, f.function,
    f.depth - min(CASE WHEN f.function IN (:function) THEN f.depth END) OVER (PARTITION BY s.stack_id) AS up
  FROM stacks s JOIN stack_frames f ON f.stack_id = s.stack_id
  WHERE s.run IN (:run) AND s.event = :event
),
-- The engines share no function that joins rows in order.
paths AS (
  SELECT max(samples) AS samples, max(weight) AS weight, ''
    || coalesce(max(CASE up WHEN 10 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 9 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 8 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 7 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 6 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 5 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 4 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 3 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 2 THEN function || ' > ' END), '')
    || coalesce(max(CASE up WHEN 1 THEN function || ' > ' END), '')
    || max(CASE up WHEN 0 THEN function END) AS path
  FROM frames WHERE up BETWEEN 0 AND :depth GROUP BY stack_id
)
SELECT path, sum(samples) AS samples, sum(weight) AS weight,
  100e0 * sum(weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS pct
FROM paths
GROUP BY path
ORDER BY 3 DESC, path
LIMIT :limit
