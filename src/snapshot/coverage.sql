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
  SELECT run, 'executions' AS event, file AS build_id,
    substr(file, length(rtrim(file, replace(file, '/', ''))) + 1) AS module,
    coalesce(function, '[unknown]') AS function, file, line, source,
    0 AS self_samples, count AS self_weight, CAST(NULL AS BIGINT) AS total_samples, CAST(NULL AS BIGINT) AS total_weight,
    CAST(NULL AS VARCHAR) AS repo_file, CAST(NULL AS VARCHAR) AS owners
  FROM coverage_lines
),
folder_costs AS (
  SELECT run, event, CAST(NULL AS VARCHAR) AS folder, samples AS self_samples, weight AS self_weight, weight AS subtree_weight,
    CAST(NULL AS BIGINT) AS total_weight
  FROM events
)
