-- A set operation on the functions that two sets of runs met. For gcov runs, those that were called, with the file's name as module.
-- :a runs  The first runs.
-- :b runs  The second runs.
-- :event event  The event.
-- :operation text = union  union, intersect, except (only in the first) or xor (only in one).
WITH members AS (
  -- A function gets its file appended when it has a namesake, which may be so on one side only.
  SELECT c.run, c.module, CASE WHEN f.function = f.name AND f.decl_file IS NOT NULL
    THEN max(c.function) OVER (PARTITION BY c.module, f.name, f.decl_file) ELSE c.function END AS function
  FROM function_nodes c JOIN source_functions f ON f.build_id = c.build_id AND f.function = c.function
  WHERE c.run IN (:a, :b) AND c.event = :event
  UNION ALL SELECT run, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1), function
  FROM coverage_functions WHERE run IN (:a, :b) AND calls + line_executions > 0
),
a AS (SELECT module, function FROM members WHERE run IN (:a)),
b AS (SELECT module, function FROM members WHERE run IN (:b))
SELECT * FROM (SELECT * FROM a INTERSECT SELECT * FROM b) shared WHERE :operation IN ('union', 'intersect')
UNION SELECT * FROM (SELECT * FROM a EXCEPT SELECT * FROM b) only_a WHERE :operation IN ('union', 'except', 'xor')
UNION SELECT * FROM (SELECT * FROM b EXCEPT SELECT * FROM a) only_b WHERE :operation IN ('union', 'xor')
ORDER BY module, function
