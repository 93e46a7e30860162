-- A set operation on the source lines that two sets of runs met, by their numbers. For gcov runs, those that ran.
-- :a runs  The first runs.
-- :b runs  The second runs.
-- :event event  The event.
-- :operation text = union  union, intersect, except (only in the first) or xor (only in one).
WITH members AS (
  SELECT run, module, function, file, line FROM line_costs WHERE run IN (:a, :b) AND event = :event AND line IS NOT NULL
  -- Two checkouts have one file under two paths.
  UNION ALL SELECT run, module, function, max(file) OVER (PARTITION BY module, function), line FROM (
    SELECT run, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS module, function, file, line
    FROM coverage_lines WHERE run IN (:a, :b) AND count > 0
  ) counted
),
a AS (SELECT module, function, file, line FROM members WHERE run IN (:a)),
b AS (SELECT module, function, file, line FROM members WHERE run IN (:b))
SELECT * FROM (SELECT * FROM a INTERSECT SELECT * FROM b) shared WHERE :operation IN ('union', 'intersect')
UNION SELECT * FROM (SELECT * FROM a EXCEPT SELECT * FROM b) only_a WHERE :operation IN ('union', 'except', 'xor')
UNION SELECT * FROM (SELECT * FROM b EXCEPT SELECT * FROM a) only_b WHERE :operation IN ('union', 'xor')
ORDER BY module, function NULLS FIRST, file NULLS FIRST, line
