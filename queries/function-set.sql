-- A set operation on the functions that two sets of runs met. For gcov runs, those that were called, with the file's name as module.
-- Each side's weight is the mean over its runs, and NULL if that side lacks the row.
-- :a runs  The first runs.
-- :b runs  The second runs.
-- :event event  The event.
-- :operation union|intersect|except|xor = union  except is what only the first has, and xor what only one has.
WITH members AS (
  -- A function gets its file appended when it has a namesake, which may be so on one side only.
  SELECT c.run, c.module, CASE WHEN f.function = f.name AND f.decl_file IS NOT NULL
    THEN max(c.function) OVER (PARTITION BY c.module, f.name, f.decl_file) ELSE c.function END AS function,
    c.self_weight AS weight
  FROM function_nodes c JOIN source_functions f ON f.build_id = c.build_id AND f.function = c.function
  WHERE c.run IN (:a, :b) AND c.event = :event
  UNION ALL SELECT run, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1), function, line_executions
  FROM coverage_functions WHERE run IN (:a, :b) AND calls + line_executions > 0
),
sides AS (
  SELECT module, function,
    1e0 * sum(CASE WHEN run IN (:a) THEN weight END) / (SELECT count(*) FROM runs WHERE run IN (:a)) AS a_weight,
    1e0 * sum(CASE WHEN run IN (:b) THEN weight END) / (SELECT count(*) FROM runs WHERE run IN (:b)) AS b_weight
  FROM members GROUP BY module, function
)
SELECT * FROM sides
WHERE CASE WHEN b_weight IS NULL THEN :operation IN ('union', 'except', 'xor')
  WHEN a_weight IS NULL THEN :operation IN ('union', 'xor')
  ELSE :operation IN ('union', 'intersect') END
ORDER BY module, function
