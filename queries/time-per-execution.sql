-- What one execution of each line costs: a sampled run's weight over a gcov run's count.
-- Both runs must do the same work. A line matches by its file's name, its number and its text,
-- so the builds may be in different folders; among namesakes, the path must match too.
-- :run run  The sampled run.
-- :coverage run  The gcov run.
-- :event event  The event; by default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
WITH sampled AS (
  SELECT file, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS base_name, line, max(source) AS source,
    sum(self_samples) AS self_samples, sum(self_weight) AS self_weight
  FROM line_costs
  WHERE run = :run AND event = :event AND file IS NOT NULL AND self_samples > 0
  GROUP BY file, line
), counted AS (
  SELECT file, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS base_name, line, source, count AS executions
  FROM coverage_lines
  WHERE run = :coverage
), matched AS (
  SELECT s.file, s.line, coalesce(s.source, c.source) AS source, s.self_samples, s.self_weight, c.executions,
    CASE WHEN s.file = c.file THEN 1 ELSE 0 END AS same_path,
    count(*) OVER (PARTITION BY s.file, s.line) AS candidates
  FROM sampled s
  JOIN counted c ON c.base_name = s.base_name AND c.line = s.line
  WHERE s.source IS NULL OR c.source IS NULL OR s.source = c.source
)
SELECT file, line, source, self_samples, self_weight, executions,
  1e0 * self_weight / nullif(executions, 0) AS weight_per_execution
FROM matched
WHERE same_path = 1 OR candidates = 1
ORDER BY self_weight DESC, file, line
LIMIT :limit
