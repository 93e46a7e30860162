-- A set operation on the source lines that two sets of runs met, by their numbers. For gcov runs, those that ran.
-- Each side's weight is the mean over its runs, and NULL if that side lacks the row.
-- :a runs  The first runs.
-- :b runs  The second runs.
-- :event event  The event.
-- :operation union|intersect|except|xor = union  except is what only the first has, and xor what only one has.
WITH members AS (
  SELECT run, module, function, file, line, self_weight AS weight
  FROM line_costs WHERE run IN (:a, :b) AND event = :event AND line IS NOT NULL
  -- Two checkouts have one file under two paths.
  UNION ALL SELECT run, module, function, max(file) OVER (PARTITION BY module, function), line, count FROM (
    SELECT run, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS module, function, file, line, count
    FROM coverage_lines WHERE run IN (:a, :b) AND count > 0
  ) counted
),
sides AS (
  SELECT module, function, file, line,
    1e0 * sum(CASE WHEN run IN (:a) THEN weight END) / (SELECT count(*) FROM runs WHERE run IN (:a)) AS a_weight,
    1e0 * sum(CASE WHEN run IN (:b) THEN weight END) / (SELECT count(*) FROM runs WHERE run IN (:b)) AS b_weight
  FROM members GROUP BY module, function, file, line
)
SELECT * FROM sides
WHERE CASE WHEN b_weight IS NULL THEN :operation IN ('union', 'except', 'xor')
  WHEN a_weight IS NULL THEN :operation IN ('union', 'xor')
  ELSE :operation IN ('union', 'intersect') END
ORDER BY module, function NULLS FIRST, file NULLS FIRST, line
