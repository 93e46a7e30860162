-- Shows a gcov run as the cost relations, to the query that follows. Weight is line executions, a function's
-- samples are its calls, and a source file stands in for the binary.
WITH
covered_functions AS NOT MATERIALIZED (
  SELECT *, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS module FROM coverage_functions
),
events AS (
  SELECT r.run, 'executions' AS event, 'executions' AS unit, 'none' AS stack_method,
    CAST(NULL AS BIGINT) AS period, 1 AS is_default, 'executions' AS common_name, 'lower_is_better' AS direction,
    'exact' AS evidence, CAST(NULL AS REAL) AS sample_weight, CAST(NULL AS BIGINT) AS base_weight,
    (SELECT coalesce(sum(calls), 0) FROM coverage_functions f WHERE f.run = r.run) AS samples,
    (SELECT coalesce(sum(line_executions), 0) FROM coverage_files f WHERE f.run = r.run) AS weight
  FROM runs r
),
function_nodes AS NOT MATERIALIZED (
  SELECT run, 'executions' AS event, file AS build_id, module, function, symbol,
    calls AS self_samples, line_executions AS self_weight, CAST(NULL AS BIGINT) AS total_samples, CAST(NULL AS BIGINT) AS total_weight
  FROM covered_functions
),
inline_nodes AS NOT MATERIALIZED (SELECT * FROM function_nodes),
module_costs AS NOT MATERIALIZED (SELECT * FROM function_nodes),
run_modules AS NOT MATERIALIZED (
  SELECT run, file AS build_id, substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS module FROM coverage_files
),
line_costs AS NOT MATERIALIZED (
  SELECT l.run, 'executions' AS event, l.file AS build_id,
    substr(l.file, length(rtrim(l.file, replace(l.file, '/', ''))) + 1) AS module,
    coalesce(l.function, '[unknown]') AS function, l.file, l.line, l.source,
    0 AS self_samples, l.count AS self_weight, CAST(NULL AS BIGINT) AS total_samples, CAST(NULL AS BIGINT) AS total_weight,
    f.repo_file, f.owners
  FROM coverage_lines l JOIN coverage_files f ON f.run = l.run AND f.file = l.file
),
covered_folders AS NOT MATERIALIZED (
  SELECT run, rtrim(repo_file, replace(repo_file, '/', '')) AS folder, sum(line_executions) AS weight
  FROM coverage_files GROUP BY 1, 2
),
folder_costs AS (
  SELECT own.run, 'executions' AS event, CASE own.folder WHEN '' THEN './' ELSE own.folder END AS folder, 0 AS self_samples,
    own.weight AS self_weight, coalesce(sum(below.weight), own.weight) AS subtree_weight, CAST(NULL AS BIGINT) AS total_weight
  FROM covered_folders own
  LEFT JOIN covered_folders below ON below.run = own.run AND substr(below.folder, 1, CAST(length(own.folder) AS INTEGER)) = own.folder
  GROUP BY own.run, own.folder, own.weight
)
